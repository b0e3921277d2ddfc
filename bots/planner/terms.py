"""Turns the text of tasks, commands and output into terms, words in one spelling, and compares them."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

from bots.resources import facts
from bots.vocabulary import VOCABULARY

Terms = tuple[str, ...]

WORDS = facts("bots.planner", "terms")
SYNONYMS: dict[str, str] = VOCABULARY["synonyms"] | WORDS["synonyms"]
PHRASES = [
    *((re.compile(phrase), f" {word} ") for phrase, word in WORDS["phrases"].items()),
    *((re.compile(rf"(?<![a-z])(?:{phrase})"), f" {word} ") for phrase, word in VOCABULARY["phrases"].items()),
]
TOKEN = re.compile(r"\b[fr]\d\b|\w+#\d+|@\d+|[^\W\d_]+|\d+(?:\.\d+)?(?:e-?\d+)?")


@lru_cache(maxsize=1 << 16)
def terms(text: str | None) -> Terms:
    """The words of a text, each in one spelling: "Val. acc" gives ("validation", "accuracy"). Not for messages."""
    # "Model A" names one, and "a model" none.
    text = re.sub(
        r"(?<=[a-z]{2})(?=[A-Z][a-z])|(?<=[a-z]{2})(?=[A-Z]{3})|(?<=[A-Z]{3})(?=[A-Z][a-z]{3})", " ", text or ""
    )
    text = re.sub(r"_|(?<=\w)['’]s\b|\ba (?=[a-zA-Z])", " ", text).lower()
    for phrase, word in PHRASES:
        text = phrase.sub(word, text)
    return tuple(map(normalised, TOKEN.findall(text)))


def all_terms(texts: Iterable[str | None]) -> Terms:
    return tuple(word for text in texts for word in terms(text))


def normalised(word: str) -> str:
    if word[0].isdecimal():
        return f"{float(word):g}"
    if word not in SYNONYMS and len(word) > 3:
        word = re.sub(r"(?<![sui])s$", "", re.sub(r"(?<=ch)es$", "", word))
    return SYNONYMS.get(word, word)


def in_full(term: str) -> str:
    """A term of the vocabulary as a message spells it: "p-value" for "pvalue"."""
    return str(WORDS["in_full"].get(term, term))


@lru_cache(maxsize=256)
def as_written(term: str, *texts: str | None) -> str:
    """The words that gave this term, as the first of the texts to have it spells them. For showing to a person."""
    for text in (text for text in texts if text and term in terms(text)):
        words = list(re.finditer(r"""[^\s,;:=()\[\]{}|&"]+""", text))
        for size in range(5):
            for first, last in zip(words, words[size:], strict=False):
                if term in terms(found := text[first.start() : last.end()]):
                    return found.strip(".'")
    return in_full(term)


def term_set(*lists: Iterable[str]) -> frozenset[str]:
    return frozenset(normalised(word) for each in lists for word in each)


FILLER = term_set(VOCABULARY["filler"], WORDS["filler"]) - {"a"}
METRICS = term_set(VOCABULARY["metrics"], WORDS["metrics"])
SPLITS, PREPOSITIONS = term_set(VOCABULARY["splits"]), term_set(VOCABULARY["prepositions"])
MARKS, STATISTICS, LOOSE = term_set(WORDS["marks"]), term_set(WORDS["statistics"]), term_set(WORDS["loose"])
OTHERS = term_set(VOCABULARY["qualifiers"], WORDS["others"]) - MARKS
EPOCHS, FOLDS, BROAD = term_set(WORDS["epochs"]), term_set(WORDS["folds"]), term_set(WORDS["broad_metrics"])
CONTRASTS, OWN, ASIDE = term_set(WORDS["contrasts"]), term_set(WORDS["own_method"]), term_set(WORDS["aside"])
KINDS = [term_set(each) for each in WORDS["kinds"]]
COUNTERS = EPOCHS | FOLDS
NO_NAME = FILLER | METRICS | SPLITS | STATISTICS | COUNTERS | MARKS | {"coefficient", "@1"}
"""Words that cannot be the name of a method, a dataset or a condition."""


def is_number(word: str) -> bool:
    return word[0].isdecimal()


def names_in(words: Iterable[str]) -> Terms:
    return tuple(word for word in words if word not in NO_NAME and "#" not in word)


def abbreviates(short: str, words: Sequence[str]) -> bool:
    """Whether `short` is the beginnings of these words, run together: "fmnist", "logreg", "rf". No number is cut."""
    if not words or not short:
        return not words and not short
    sizes = [len(words[0])] if is_number(words[0]) else range(len(words[0]), 0, -1)
    return any(short.startswith(words[0][:size]) and abbreviates(short[size:], words[1:]) for size in sizes)


def is_like(one: str, other: str) -> bool:
    """One word in two forms: "educ" and "education", "normalized" and "normalization"."""
    short, long = sorted((one, other), key=len)
    if is_number(short) or short[0] == "@" or {one, other} <= METRICS or long.endswith("less"):
        return False
    stems = {re.sub(r"(?<=\w{5})(er|ing|ed)$", "", each) for each in (one, other)}
    return (
        len(stems) == 1
        or len(short) > 3
        and (long.startswith(short) or (len(short) > 6 and long.startswith(short[:-3][:8].ljust(6))))
    )


def spans(words: Terms) -> list[tuple[int, int]]:
    return [(start, end) for start in range(len(words)) for end in range(start + 2, min(start + 5, len(words)) + 1)]


@lru_cache(maxsize=1 << 16)
def mentioned(asked: Terms, said: Terms, shortened: bool = False) -> frozenset[str]:
    """The words of `asked` that `said` has: spelt out, or with `shortened`, where either side abbreviates."""
    found, joined = set(asked) & set(said), {"".join(said[start:end]) for start, end in spans(said)}
    found |= {word for word in asked if word in joined and not is_number(word)}
    for start, end in spans(asked):
        if "".join(asked[start:end]) in (*said, *joined) and not all(map(is_number, asked[start:end])):
            found.update(asked[start:end])
    if shortened:
        rest = [word for word in names_in(said) if word not in asked and not is_number(word)]
        found |= {word for word in asked if any(is_like(word, other) for other in rest)}
        for part in (asked[start:end] for start, end in spans(asked)):
            short = (word for word in names_in(said) if word not in part and not is_number(word))
            if (
                part[0] not in FILLER
                and part[-1] not in PREPOSITIONS
                and any(abbreviates(word, part) for word in short)
            ):
                found.update(part)
        parts = [part for start, end in spans(said) if not set(part := said[start:end]) & (PREPOSITIONS | METRICS)]
        found |= {word for word in names_in(asked) if any(abbreviates(word, part) for part in parts)}
    return frozenset(found)


def bare(text: str | None) -> Terms:
    """A name without the words that any name may have beside it."""
    return tuple(word for word in terms(text) if word not in FILLER) or terms(text)


def is_same(one: Terms, other: Terms, shortened: bool = False) -> bool:
    """Whether two names are one, as wholes: MNIST is not Fashion-MNIST."""
    first, second = "".join(one), "".join(other)
    if not first or not second or first == second or sorted(one) == sorted(other):
        return bool(first and second)
    if not shortened or [*filter(is_number, one)] != [*filter(is_number, other)]:
        return False
    if len(one) == len(other) == 1:
        return is_like(first, second)
    return abbreviates(first, other) if len(first) < len(second) else abbreviates(second, one)
