"""What a paper calls its own method."""

import math
import re

from relay.inputs.papers.paper import Paper

OURS = re.compile(r"(?i)\b(ours?|proposed|this (paper|work|study))\b")
MARKED = re.compile(r"(?i)[(\[]\s*(ours?|proposed|this \w+)\s*(,[^)\]]*)?[)\]]")
CITED = re.compile(r"\[(ref|\d+(, ?\d+)*)\]|et al|\b(19|20)\d\d[a-z]?\b\s*[)\]]")
INTRODUCES = re.compile(
    r"(?i:\bwe\s+(?:\w+\s+){0,2}(?:propose|introduce|present|develop|design|call|name|term|dub|refer)|called|named|termed"
    r"|dubbed|coined|our\s+(?:proposed|method|model|approach|algorithm|framework))\b([^.]{0,220})"
)
NAME = re.compile(r"(?<![\w-])(?=[\w+-]*[A-Za-z0-9][\w+-]*[A-Z0-9])[^\W\d][\w+]*(?:-[A-Z0-9]\w*)*")
FRONT = 9000
"""Characters that hold the abstract and the introduction."""


def is_own(label: str, names: list[str], by_markers: bool) -> bool:
    if by_markers and OURS.search(label):
        return True
    return not (by_markers and CITED.search(label)) and any(mentions(label, name) for name in names)


def mentions(label: str, name: str) -> bool:
    parts = map(re.escape, re.split(r"[\s_-]+", name.strip()))
    return bool(re.search(rf"(?<![^\W_]){'[ _-]?'.join(parts)}(?!(?-i:[a-z\d]))", label, re.IGNORECASE))


def own_names(paper: Paper, labels: set[str]) -> list[str]:
    """The likeliest name that a table has too: from a label marked as ours, the title, or the text that proposes it."""
    text = re.sub(r"\\(?:text\w\w|emph|mathrm|xspace)|[{}$]", "", " ".join(paper.text.split()))
    front = text[max(text.lower().find("abstract", 0, 3000), 0) :][:FRONT]
    marked = [MARKED.sub("", label).strip() for label in sorted(labels) if MARKED.search(label)]
    proposed = [name.removesuffix("s") for clause in INTRODUCES.findall(front) for name in NAME.findall(clause)]
    initials = "".join(word[0] for word in re.findall(r"[A-Z]\w*", paper.title))
    before_colon = [paper.title.partition(":")[0]] if ":" in paper.title or paper.format == "markdown" else []
    titled = [name for name in NAME.findall(paper.title) if not paper.title.isupper()]
    abbreviated = [name for label in sorted(labels) for name in re.findall(r"[A-Z]{3,}", label) if name in initials]

    def weight(name: str) -> float:
        """Rivals are named in these places too, but cited in the tables, and named less often in the text."""
        rows = [label for label in labels if mentions(label, name)]
        is_metric = re.search(rf"{re.escape(name)}\W{{0,2}}(scores?|metrics?)\b|{re.escape(name)} of \d+\.", text)
        if not rows or all(map(CITED.search, rows)) or (is_metric and name not in (*before_colon, *abbreviated)):
            return 0
        places = 8 * (name in before_colon) + 2 * (name in proposed) + 2 * (name in abbreviated) + (name in titled)
        return places * math.sqrt(len(re.findall(rf"(?<![\w-]){re.escape(name)}(?![A-Z])", text))) + (
            name in before_colon
        )

    known = [name for name in dict.fromkeys([*before_colon, *proposed, *abbreviated, *titled]) if weight(name)]
    # A new method is often named after the old one that it extends.
    best = max(
        (name for name in known if not any(other != name and other.endswith(name) for other in known)),
        key=weight,
        default="",
    )
    if marked := [name for name in marked if name]:
        return marked + [best] * any(mentions(name, best) for name in marked if best)
    if any(OURS.search(label) for label in labels) and best not in before_colon:
        return []
    return [best] if best else []
