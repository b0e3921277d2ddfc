"""The packages and compilers that a recipe's set-up steps need."""

import re

from bots.builder.recipe import FACTS, changed, compilers
from bots.builder.requirements import name_of
from bots.languages.compiled import COMPILES
from bots.repository.code import Code
from bots.repository.paths import path_from
from bots.repository.steps import INSTALL
from relay.records import Recipe


def tools_for(code: Code, recipe: Recipe) -> tuple[list[str], list[str]]:
    """The tools that the recipe lacks: those from the package index, and those from conda-forge."""
    wanted, conda = list[str](), list[str]()
    for step in recipe.kept_steps:
        program, builds = step.command.split()[0], False
        if step.command == INSTALL or re.match(r"python setup|cython|f2py|make", step.command):
            names = (path_from(step.folder, name) for name in ("setup.py", "pyproject.toml", "Makefile"))
            text = "\n".join([step.command, *(code.text(path) for path in names if path in code.tree)])
            builds = bool(re.search(r"(?i)ext_modules|cython|f2py|cmake|^make", text))
            required = re.findall(r"(?:setup_|\n)requires *= *\[([^]]*)", text)
            wanted += map(name_of, re.findall(r"""["']([A-Za-z][^"']*)["']""", " ".join(required)))
            wanted += re.findall(r"cython|pybind11|numpy", text.lower().replace("f2py", "numpy"))
        wanted += ["pip"] * (recipe.python != "2.7" and (step.command == INSTALL or "spacy" in step.command))
        wanted += re.findall(r"nltk|spacy", step.command) if program == "python" else []
        if builds or COMPILES.match(step.command) or program in ("cmake", "sh", "mkoctfile", "nrnivmodl"):
            conda += compilers(code, recipe.as_of)
        conda += ["openmpi"] * program.startswith("mpi")
        conda += [FACTS["conda_programs"][name] for name in step.command.split() if name in FACTS["called"]]
    known = {*map(name_of, (*recipe.wanted, *recipe.conda)), *recipe.unavailable, "setuptools", "wheel"}
    return (
        [each for each in dict.fromkeys(wanted) if each not in known and recipe.python],
        [each for each in dict.fromkeys(conda) if name_of(each) not in known],
    )


def with_tools(code: Code, recipe: Recipe) -> Recipe:
    wanted, conda = tools_for(code, recipe)
    specs = [*recipe.conda, *conda]
    if any(each.startswith(("r-base", "octave")) for each in specs):  # these choose the compilers' version
        specs = [re.sub(r"^(gcc|gxx|gfortran) .*", r"\1", each) for each in specs]
    return changed(recipe, wanted=(*recipe.wanted, *wanted), conda=tuple(specs))
