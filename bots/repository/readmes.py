"""The lines of a repository's READMEs that a reader would type."""

import posixpath
import re
from collections.abc import Iterator
from typing import NamedTuple

from bots.repository.code import PROGRAMS, Code

README = re.compile(r"(?i)(readme|reproduc\w*|usage|install|instructions?)(\.(md|markdown|rst|txt|org))?")
PROMPT = re.compile(r"^\s*(?:(?:\(\w+\)\s*)?(?:[\w.@:~/-]*[$%>]+)\s+|\$(?=py)|!)")


class Typed(NamedTuple):
    text: str
    path: str
    line: int
    block: int
    """Lines of one code block share this."""
    about: str
    """The heading and the sentence that introduce it."""


def readmes(code: Code) -> list[str]:
    found = [path for path in code.files if README.fullmatch(posixpath.basename(path))]
    found = [path for path in found if not path.startswith(code.vendored)]
    return sorted(found, key=lambda path: (path.count("/"), "readme" not in path.lower(), path))[:50]


def joined(text: str) -> Iterator[tuple[int, str]]:
    """Lines with their offsets, and with continuations joined."""
    start, pending = 0, ""
    for number, line in enumerate(text.split("\n")):
        start = start if pending else number
        pending += line.rstrip().removesuffix("\\") + " "
        if not line.rstrip().endswith("\\"):
            yield start, pending.strip()
            pending = ""


def typed(code: Code, path: str) -> Iterator[Typed]:
    """Code blocks, code spans and link targets, and in plain prose whatever follows an interpreter's name."""
    from markdown_it import MarkdownIt

    heading = sentence = ""
    tokens = MarkdownIt("commonmark", {"html": False}).parse(code.text(path)[:500_000])
    for index, token in enumerate(tokens):
        first = token.map[0] + 1 if token.map else 0
        if token.type in ("fence", "code_block"):
            for offset, line in (each for each in joined(token.content) if not re.match(r"[│├└|`+][ ─-]", each[1])):
                yield Typed(
                    PROMPT.sub("", line), path, first + offset + (token.type == "fence"), index, f"{heading} {sentence}"
                )
        elif token.type == "inline":
            parts = token.children or []
            sentence = " ".join(part.content for part in parts if part.type == "text")[-200:]
            if tokens[index - 1].type == "heading_open":
                heading, sentence = sentence, ""
            spans = [part.content for part in parts if part.type == "code_inline"]
            spans += [str(part.attrs["href"]).replace("%20", " ") for part in parts if part.type == "link_open"]
            prose = "\n".join(line for _, line in joined(re.sub(r"`+[^`]*`+", "", token.content)))
            spans += re.findall(
                r"\b(?:python[\d.]*|Rscript|julia|octave|bash|sh) +\S+\.(?:py|R|jl|m|sh)\b"
                r"(?: +-[^\n<*]*| build_ext(?: --inplace| -i)?)?|\bpip3? install [^\n<*]*",
                prose,
            )
            for span in spans:
                yield Typed(
                    PROMPT.sub("", span).strip(), path, first, index, f"{heading} {beside(token.content, span)}"
                )


def beside(paragraph: str, span: str) -> str:
    """The table row, or else the sentence, in which a command stands."""
    parts = re.split(r"\n(?=\|)|(?<=\w[.;])\s+(?=[A-Z`])|(?<=`[.;])\s+", paragraph)
    return re.sub(r"`[^`]*`|\]\([^)]*\)", " ", next((part for part in parts if span in part), ""))[-200:]


def writers(code: Code, included: str) -> list[str]:
    """The programs that name a file which the paper includes, and so may write it."""
    stem, suffix = posixpath.splitext(posixpath.basename(included))
    named = re.compile(rf"""[/"' ]{re.escape(stem)}{re.escape(suffix) if suffix else r"[.](tex|pdf|png|eps|jpg)"}\b""")
    return [path for path in code.files if path.endswith(PROGRAMS) and named.search(code.text(path))]
