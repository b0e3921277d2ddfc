"""The numbers of one line of prose, each with the words before or after it."""

import re
from collections.abc import Callable
from typing import NamedTuple

from bots.planner.catalogue.reading import BOUND, SETTING, split_in
from bots.planner.terms import COUNTERS, FILLER, MARKS, METRICS, SPLITS, STATISTICS, Terms, names_in, terms
from relay.artifact.shipped import numerals

NOISE = re.compile(
    r"""\d{4}[-/]\d\d[-/]\d\d(?:[ T]\d\d:\d\d(?::\d\d(?:[.,]\d+)?)?)?|\b\d+:\d\d:\d\d(?:[.,]\d+)?
    |^[IWE]\d{4}\ .*?\]|^\[\d+\](?=\ )|\d+%\|[^|]*\||\[[\d:]+<[\d:?]+,[^,\]]*|[\w./-]+\.py:\d+
    |\b(?:np\.|numpy\.)?(?:float|int)(?:16|32|64)\b|device='[^']*'|grad_fn=<\w+>
    |\\multi(?:column|row)\{\d+\}\{[^}]*\}|\\c(?:mid)?(?:line|rule)(?:\(\w+\))?\{[^}]*\}|\[-?[\d.]+(?:ex|em|pt)\]
    |~?\\(?:(?:cell|row)color(?:\[\w+\])?|cite\w*)\{[^}]*\}|[_^]\{(?=\\pm)|\\(?:(?:up|down)arrow|small|tiny|\w+size)\b
    |\\[hv]space\*?\{[^}]*\}|\\phantom\{[^}]*\}|\^\{?\*+\}?|\\(?!pm\b|times\b|cdot\b|alpha|beta|gamma|delta|sigma|lambda|mu\b|rho|tau|theta)(?:text\w*|math\w+|emph|hline|\w+rule|num|bf|bm|newcommand|begin\{\w+\}(?:\{.*\})?|end\{\w+\})""",
    re.VERBOSE,
)
"""Times, progress bars, log prefixes, types and markup. Their digits are no values."""
CLAUSE = re.compile(r"[,;|\t]|(?:(?<=[^\W\d]{5})|(?<![^\W\d]))[.!]\s(?=[A-Z])|\s-+\s|\s(?:and|with|vs\.?|but)\s")
"""The full stop of an abbreviation such as "Adj." ends none."""
NEXT_COLUMN = re.compile(r"(?<=:)([^:]*?)\s{3,}(?=[^\W\d][^:]*:)")
"""In a summary with two `name: value` pairs to a line."""
PLUS_MINUS = re.compile(r"(±|\+\s?/?\s?-|\\pm)[\s$]*$")
LIST = re.compile(rf"\[\s*(?:{numerals.NUMBER})\.?(?:[\s,()]+(?:{numerals.NUMBER})\.?)+[\s,)]*\]")
SLASHED = re.compile(r"(?<=[:=])\s*-?\d*\.\d+%?(?:\s*/\s*-?\d*\.\d+%?)+(?![\w.]|\s*/)")
BESIDE_F1 = {"p": "precision", "r": "recall"}
LETTERS = {"p": "pvalue", "t": "tvalue", "z": "zvalue", "F": "fstat", "r": "correlation", "N": "observation"}
"""What a statistician means by one letter."""


class Number(NamedTuple):
    """What its own line says of a number. The fields are those of `Reading`."""

    span: tuple[int, int]
    label: Terms
    near: Terms = ()
    split: str | None = None
    listed: tuple[int, int] | None = None
    doubt: str | None = None


def cleaned(line: str) -> str:
    """With blanks for the noise, so that every place stays."""
    return NOISE.sub(lambda found: " " * len(found[0]), line)


def label_of(text: str) -> Terms:
    letter = re.fullmatch(r"\W*([ptzFrN])(?:\([\d, .]*\))?[\s:=<]*", text)
    return (
        (*terms(text), LETTERS[letter[1]])
        if letter and letter[1] in "rN"
        else (LETTERS[letter[1]],)
        if letter
        else terms(text)
    )


def values_in(line: str) -> list[re.Match[str]]:
    """Without those that are part of a name, as the 5 of "Recall at 5:" or the 95 of "95% CI"."""
    return [
        found
        for found in numerals.ALONE.finditer(line)
        if not re.match(r"\s?%\s?(?:CI\b|conf)| percent conf", line[found.end() :])
        and not re.search(
            r"(?i)(?:\btop |@ ?|\^\{?|_\{|\b[tF]\((?:[\d.]+, ?)?)$", line[max(found.start() - 16, 0) : found.start()]
        )
    ]


def numbers(line: str) -> tuple[list[Number], dict[str, str]]:
    """The line's values, and its numbers that say which values they are: k=5, or epoch 3."""
    found: list[Number] = []
    settings: dict[str, str] = {}
    every, lists = values_in(line), [each.span() for each in LIST.finditer(line)] if "[" in line else []
    values = [each for each in every if not is_name(line, each, settings)]
    first_is_bare = bool(values) and not terms(line[: values[0].start()]) and "." in values[0][0]
    start, topic, split = 0, tuple[str, ...](), None
    label: Terms = ()
    for index, value in enumerate(values):
        before = line[start : value.start()]
        following = values[index + 1].start() if values[index + 1 :] else None
        after = trailing(line[value.end() : following], following is None or first_is_bare)
        *earlier, clause = CLAUSE.split(NEXT_COLUMN.sub(r"\1;", before))
        while earlier and not set(terms(clause)) - FILLER and not (index and len(earlier) == 1):
            clause = f"{earlier.pop()} {clause}"
        letter = clause.strip(" :=").lower()
        own = (BESIDE_F1[letter],) if letter in BESIDE_F1 and "f1" in terms(line) else label_of(clause)
        if not index:
            opening = re.match(r"(.*?\w.*?)[:(\[{](?=.*\w.*[^\W\d])|(.*?\w.*?):(?=\s*[^\W\d])", before)
            topic = terms(opening[1] or opening[2]) if opening else ()
        spread = index and (PLUS_MINUS.search(before) or PLUS_MINUS.search(before + value[0][0]))
        if spread or (
            index
            and re.fullmatch(r"\W*\(\s*", before)
            and not line[value.end() :].startswith("%")
            and "." in value[0]
            and re.match(r"\s*\)", line[value.end() :])
        ):
            label = (*(word for word in label if word != "mean"), "std")
        elif (
            index
            and not METRICS & set(own)
            and not names_in(word for word in own if word != "ci")
            and (
                not SPLITS & set(own)
                or line.startswith("%", value.end()) == line.startswith("%", values[index - 1].end())
            )
        ):
            # "Accuracy: train 0.9, test 0.8" and "accuracy 0.9 (std 0.1)" name the quantity once.
            label = (*(word for word in label if not own or word not in SPLITS | STATISTICS | MARKS), *own)
        elif not METRICS & set(own) and len(METRICS & set(topic)) == 1 and "." in value[0]:
            label = (*(word for word in topic if word in METRICS), *own)
        else:
            label = own
        whole = bounded((*label, *terms(after)), found[-1].label if found else ())
        if spread and after and not METRICS & set(found[-1].label):  # "0.8 ± 0.1 accuracy"
            found[-1] = found[-1]._replace(label=(*found[-1].label, *terms(after)))
        # A split holds for the rest of the line, unless it only names a count, as in "train size 90".
        named = split_in(terms(after)) or split_in(own) or split_in(terms(" ".join(earlier)))
        carried, split = split, (named or split) if "." in value[0] or METRICS & set(own) or topic else split
        near = (*terms(line[: values[0].start()]), *terms(" ".join(earlier))) if index else terms(" ".join(earlier))
        listed = next((span for span in lists if span[0] < value.start() < span[1]), None)
        found.append(Number(value.span(), whole, names_in(near), named or carried, listed, doubt_of(line, value)))
        if own and SETTING.fullmatch(value[0]) and not METRICS & set(own):
            settings[own[-1]] = f"{float(value[0]):g}"
        start = value.end() + len(after)
    if values and (rest := names_in(terms(line[start:]))):  # "accuracy 0.9, method svm"
        found = [each._replace(near=(*each.near, *rest)) for each in found]
    for relabel in LINE_FORMATS:
        found = relabel(line, found)
    return found, settings


def is_name(line: str, found: re.Match[str], settings: dict[str, str]) -> bool:
    """Whether a number only counts or names, as in "epoch 3/20", "[3/10]" or "class 2:". Counters go in `settings`."""
    if not found[0].isdecimal() or len(found[0]) > 12:
        return False
    # Only the nearest words can tell, and a line of token ids has hundreds of numbers.
    before, after = line[: found.start()], line[found.end() :]
    before = before[-100:] if re.search(r"\w", before[-100:]) else before
    if re.search(r"\d\s?(/|\bof )\s?$", before) and not re.search(r"\.\d+%?\s?/\s?$", before):
        return True
    word = terms(before[-30:])[-1:] if re.search(r"[^\W\d]['\"]?[\s:=#\[(_.-]*$", before) else ()
    if (
        word
        and word[0] in COUNTERS
        and not re.search(r"(?i)\b(number|n|num|total|mean|average|of)\b[\w ]*$|s\W*$", before.replace("_", " "))
    ):
        settings[word[0]] = found[0].lstrip("0") or "0"
        return True
    leads = not terms(before) and after.strip() and not re.match(r"\s*%|\s*[^\W\d][^\d]*$", after)
    if leads or (before.rstrip().endswith("[") and re.match(r"/\s*\d+\]", after)):
        settings["#"] = found[0]
        return True
    if word and re.match(r"\s*[:=](?!=)|\)\s*[:=]", after):
        settings[word[0]] = found[0]
        return True
    return bool(
        re.match(r"\s?/\s?\d|-(fold|shot|way)", after)
        or re.match(r"\s[^\W\d][\w ]*\)?\s*[:=]", after)
        and re.search(r"(?i)\b(over|of|across|after|on|for|with|the|at)\s$|\($", before)
    )


def trailing(gap: str, to_the_end: bool) -> str:
    """The part of what follows a number that is about it, and not about the next."""
    bracket = re.match(r"\s*\\?%?\s*[(\[][^()\[\]]*[)\]]", gap)
    clause = CLAUSE.search(gap)
    if bracket and not (to_the_end and not clause):
        return bracket[0]
    said = gap[: clause.start()] if clause else gap if to_the_end else ""
    return "" if re.search(r"[:=]", said) else said


def bounded(label: Terms, previous: Terms) -> Terms:
    """An interval's numbers are its ends."""
    if "ci" not in label:
        return label
    return (*(word for word in label if word not in ("lower", "upper")), "upper" if "lower" in previous else "lower")


def doubt_of(line: str, value: re.Match[str]) -> str | None:
    if re.search(r"(?<![-=])[<>≤≥]$", line[: value.start()].rstrip()[-2:]):
        return BOUND
    if re.fullmatch(r"-?\d{1,3}", value[0]) and re.match(r"( \d{3})+(?![\d/])", line[value.end() :]):
        return "the spaces in it may mark thousands"
    if re.match(r",\d", line[value.end() :]) or re.search(r"\d,$", line[: value.start()][-2:]):
        return None if "." in value[0] else "the commas beside it may be part of it"
    return None


def paired(line: str, found: list[Number]) -> list[Number]:
    """Numbers that share one label, as in `test loss/acc: 0.4/0.8` or `train/test accuracy = 0.9 / 0.8`."""
    for match in SLASHED.finditer(line) if "/" in line else ():
        names = [terms(part) for part in re.split(r"[,;|]|\d\.\d+", line[: match.start()])[-1].split("/")]
        inside = [each for each in found if match.start() <= each.span[0] < match.end()]
        found = [each for each in found if each not in inside]
        if len(names) != len(inside) or not all(names):
            continue
        if METRICS & set(names[0][:-1]) and METRICS & set(names[-1]):
            continue  # which words are shared is unclear
        if all(len(name) == 1 for name in names[1:]):
            names[1:] = [names[0][:-1] + name for name in names[1:]]
        elif all(len(name) == 1 for name in names[:-1]):
            names[:-1] = [name + names[-1][1:] for name in names[:-1]]
        elif len(set(map(len, names))) > 1:
            continue
        line_split = split_in(tuple(word for word in terms(line[: match.start()]) if not any(word in n for n in names)))
        found += [
            Number(each.span, name, tuple(set(each.near).difference(*names)), split_in(name) or line_split)
            for name, each in zip(names, inside, strict=True)
        ]
    return found


LINE_FORMATS: list[Callable[[str, list[Number]], list[Number]]] = [paired]
"""Each takes a line that is no row of a table, and its numbers as they are labelled so far.

For a line of its format it gives them with the right labels, as `each._replace(label=terms("accuracy"), split="test")`.
For any other line it gives them unchanged.
"""
