"""One module for each language, behind the interface in `base`."""

from bots.languages.base import Language
from bots.languages.compiled import Compiled
from bots.languages.julia import Julia
from bots.languages.octave import Octave
from bots.languages.python import Python
from bots.languages.r import R
from bots.languages.snakemake import Snakemake

LANGUAGES: tuple[Language, ...] = (Python(), R(), Octave(), Julia(), Compiled(), Snakemake())
SUFFIXES = tuple(suffix for language in LANGUAGES for suffix in language.suffixes)

LICENSED = {
    ".do": "Stata",
    ".ado": "Stata",
    ".sas": "SAS",
    ".sps": "SPSS",
    ".nb": "Mathematica",
    ".wl": "Mathematica",
    ".wls": "Mathematica",
    ".mlx": "MATLAB",
    ".slx": "MATLAB with Simulink",
    ".gms": "GAMS",
}
UNSUPPORTED = LICENSED | {".nlogo": "NetLogo"}


def language_of(path: str) -> Language | None:
    return next((each for each in LANGUAGES if path.endswith(each.suffixes)), None)


def why_unsupported(path: str) -> str | None:
    """Why a file cannot be run, as the end of a sentence about it. None if it is in no such language."""
    suffix = "." + path.rpartition(".")[2].lower()
    how = "licensed software" if suffix in LICENSED else "which ReproRelay cannot run"
    return f"needs {UNSUPPORTED[suffix]}, {how}" if suffix in UNSUPPORTED else None
