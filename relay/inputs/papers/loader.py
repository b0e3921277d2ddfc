"""Finds out what the user gave as a paper, gets it, and hands it to the reader of its format."""

import gzip
import os
import re
import tarfile
import urllib.request
import zipfile
import zlib
from http.client import HTTPException
from pathlib import Path

from relay.errors import BadInput
from relay.inputs.addresses import trimmed
from relay.inputs.archive import unpack
from relay.inputs.git import without_credentials
from relay.inputs.limits import Allowance
from relay.inputs.papers.latex import read_latex
from relay.inputs.papers.markup import read_html, read_markdown
from relay.inputs.papers.paper import Paper
from relay.inputs.papers.pictures import PICTURES
from relay.runtime.machine.scratch import scratch
from relay.settings import Settings
from relay.text import decode

ARXIV = re.compile(
    r"""(?:(?:https?://)?(?:[\w.]+\.)?arxiv\.org/[\w-]+/ | (?:doi:\s*|(?:https?://)?(?:\w+\.)?doi\.org/)?10\.48550/)?
        (?:arxiv[:.]\s*)? ((?:[a-z.-]+/\d{7} | \d{4}\.\d{4,5}) (?:v\d+)?)
        (?:\.pdf)? [./]? (?:[?\#]\S* | \s+\[[\w.-]+\].*)?""",
    re.IGNORECASE | re.VERBOSE,
)
FORMATS = "Give a PDF, LaTeX (a file, folder or archive), HTML or Markdown, or an arXiv id or URL."


def load_paper(given: str, settings: Settings) -> Paper:
    with scratch(settings.cache) as work:
        path, name = Path(given), Path(given).resolve().name
        if not path.exists():
            if found := ARXIV.fullmatch(trimmed(given)):
                arxiv = re.sub(r"\.[a-z-]+/", "/", found[1].lower())  # an old id's subject class is no part of it
                # The authors' LaTeX gives exact cells. Where they sent only a PDF, this address serves that.
                url, name = f"{settings.arxiv_url}/e-print/{arxiv}", f"arXiv:{arxiv}"
            elif re.match("https?://", given):
                url, name = given, without_credentials(given)
            else:
                raise BadInput(f"The paper {given} does not exist. {FORMATS}")
            (path := work / "paper").write_bytes(download(url, settings))
        try:
            return read(path, name, work, settings)
        except RecursionError:
            raise BadInput(f"{name} is nested too deeply to be read. Give the paper in another form.") from None


def check_size(size: int, settings: Settings) -> None:
    if size > settings.max_paper_bytes:
        limit = settings.max_paper_bytes.human_readable(decimal=True)
        raise BadInput(f"The paper is over the limit of {limit}. Give a smaller file, or raise RELAY_MAX_PAPER_BYTES.")


def download(url: str, settings: Settings) -> bytes:
    try:
        with urllib.request.urlopen(
            urllib.request.Request(url, headers={"User-Agent": "ReproRelay"}), timeout=60
        ) as reply:
            check_size(reply.length or 0, settings)
            return bytes(reply.read(settings.max_paper_bytes + 1))
    except (OSError, HTTPException, ValueError) as error:
        address = without_credentials(url)
        raise BadInput(f"{address} could not be fetched ({error}). Download the paper, and give the file.") from None


def read(path: Path, name: str, work: Path, settings: Settings) -> Paper:
    if path.is_dir():
        return read_folder(path, name, None, settings)
    check_size(path.stat().st_size, settings)
    content = path.read_bytes()
    if b"%PDF-" in content[:1024] and b"ustar" not in content[:1024] and content[:2] != b"PK":
        from relay.inputs.papers.pdf import read_pdf

        return read_pdf(content, name)
    if tarfile.is_tarfile(path) and content.strip(b"\0") or zipfile.is_zipfile(path):
        return read_folder(unpack(path, work / "unpacked", Allowance(settings)), name, None, settings)
    if content[:2] == b"\x1f\x8b":  # how arXiv serves a paper of one file
        try:
            with gzip.open(path) as file:
                (work / "inner").write_bytes(file.read(settings.max_paper_bytes + 1))
        except (OSError, EOFError, zlib.error) as error:
            raise BadInput(f"{name} is a damaged gzip file ({error}). Download it again.") from None
        return read(work / "inner", name, work, settings)
    text = decode(content)
    if not text.strip() or "\0" in text:
        raise BadInput(f"{name} is empty, or in no format that can be read. {FORMATS}")
    if path.suffix.lower() == ".tex":
        return read_folder(path.parent, name, path, settings)
    if path.suffix.lower() != ".md" and re.search(r"\\begin\{(document|tabular)", text):
        return read_latex(name, text, lambda _: "")
    is_html = path.suffix.lower() in (".html", ".htm") or re.match(r"(?i)\s*<(!doctype|html|\?xml)", text)
    home = path.resolve().parent
    return with_pictures((read_html if is_html else read_markdown)(name, text), home, home, settings)


def weight(latex: str) -> int:
    return len(latex) + 10_000 * len(re.findall(r"(?m)^\s*\\(?:input|include)\{", latex))


def read_folder(folder: Path, name: str, main: Path | None, settings: Settings) -> Paper:
    root, spent = folder.resolve(), 0

    def text_of(path: Path) -> str:
        nonlocal spent
        # A paper's \input must not bring in the user's other files, only LaTeX that lies with it.
        if not os.path.isfile(path) or not path.resolve().is_relative_to(
            root.parent if path.suffix == ".tex" else root
        ):
            return ""
        check_size(spent := spent + path.stat().st_size, settings)
        return decode(path.read_bytes())

    if main is None:
        texts = {path: text_of(path) for path in sorted(root.rglob("*.tex"))}
        mains = [path for path, text in texts.items() if re.search(r"(?m)^[^%\n]*\\begin\{document\}", text)]
        readmes = sorted(path for path in root.iterdir() if re.fullmatch(r"(?i)readme(\.(md|markdown))?", path.name))
        if not mains and readmes:
            return with_pictures(read_markdown(f"{name}/{readmes[0].name}", text_of(readmes[0])), root, root, settings)
        if not mains:
            raise BadInput(f"{name} holds no LaTeX file with \\begin{{document}}, and no README. {FORMATS}")
        # A template or a supplement may lie beside the paper, which is the one that brings in most.
        main = max(mains, key=lambda path: ("supp" not in path.name, weight(texts[path])))
        spent = 0
    home = main.parent
    paper = read_latex(name, text_of(main), lambda file: text_of(home / f"{file}.tex") or text_of(home / file))
    return with_pictures(paper, home, root.parent, settings)


def with_pictures(paper: Paper, home: Path, root: Path, settings: Settings) -> Paper:
    """Takes in the figures' files. Like LaTeX with a \\graphicspath, it also looks in the folders beside the paper."""
    folders = [home, *sorted(filter(os.path.isdir, home.iterdir()))[:50]] if paper.format == "latex" else [home]
    pictures, room = {}, int(settings.max_paper_bytes)
    for name in dict.fromkeys(name for figure in paper.figures for name in figure.pictures):
        for path in (folder / f"{name}{suffix}" for folder in folders for suffix in ("", *PICTURES)):
            is_picture = os.path.isfile(path) and path.resolve().suffix.lower() in PICTURES
            if is_picture and path.resolve().is_relative_to(root) and path.stat().st_size <= room:
                pictures[name] = path.read_bytes()
                room -= len(pictures[name])
                break
    return paper.model_copy(update={"pictures": pictures})
