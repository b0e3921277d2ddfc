"""The names of metrics, and text as words that can be compared with them: `Acc.` and `accuracies` are one word."""

import re
import tomllib
from functools import lru_cache
from importlib.resources import files

Words = frozenset[str]

NAMES = tomllib.loads(files(__package__).joinpath("metric_names.toml").read_text("utf-8"))
TOKEN = re.compile(r"\b[fr]\d\b|[^\W\d_]+|\d+(?:\.\d+)?")


@lru_cache(maxsize=1 << 14)
def sequence(text: str) -> tuple[str, ...]:
    text = re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])|_", " ", text).lower()
    for phrase, word in NAMES["phrases"].items():
        text = re.sub(rf"(?<![a-z])(?:{phrase})", f" {word} ", text)
    return tuple(map(stem, TOKEN.findall(text)))


def stem(word: str) -> str:
    synonyms = NAMES["synonyms"]
    if word not in synonyms and len(word) > 3:
        word = re.sub(r"(?<![sui])s$", "", word)
    word = synonyms.get(word, word)
    if word[0].isdecimal():
        return f"{float(word):g}"
    return re.sub(r"(?<=\w{4})(ing|er|ed)$", "", word)


def words(*texts: str | None) -> Words:
    return frozenset(word for text in texts if text for word in sequence(text))


METRICS = words(*NAMES["metrics"])
