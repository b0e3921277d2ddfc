"""What an address means, as people paste it from a browser or a paper. Nothing here reaches the network."""

import re
from typing import Literal, NamedTuple
from urllib.parse import parse_qsl, unquote

from relay.errors import BadInput
from relay.inputs.git import is_url, without_credentials
from relay.text import one_line

ARCHIVE = re.compile(r"(?i)\.(zip|tgz|tar|tar\.(gz|bz2|xz))$")
DOI = re.compile(r"(?i)(?:doi:\s*|(?:https?://)?(?:\w+\.)?doi\.org/)?(10\.\d{4,9}/\S+?)[./]?")
ZENODO = re.compile(
    r"(?i)(?:(?:https?://)?(?:www\.)?zenodo\.org/(?:(?:api/)?records?/|doi/10\.5281/zenodo\.)|10\.5281/zenodo\.)(\d+)"
    r"(?:/files/(.+?)(?:/content)?|/.*)?"
)
OSF = re.compile(r"(?i)(?:(?:https?://)?(?:www\.)?|10\.17605/)osf\.io/(?:download/)?([a-z\d]{5})(?:/.*)?")
DATAVERSE = re.compile(r"(https?://.+)/(dataset\.xhtml|file\.xhtml|citation)")
GITHUB = re.compile(r"(?i)(?:(https?://(?:[^/]*@)?)|)(?:www\.)?github\.com/([\w.-]+/[\w.-]+)(?:/(.*))?")
GITLAB = re.compile(r"(https?://.+?)/-/(.*)|(https?://(?:[^/]*@)?gitlab\.com/.+)")
PAPER = re.compile(r"(?i)(?:https?://)?(?:[\w.]+\.)?arxiv\.org/|arxiv:|.*\b10\.48550/arxiv\.")


class Repository(NamedTuple):
    url: str
    """For git to clone."""
    place: str = ""
    """A branch, tag or commit, and perhaps a path in it. Only the repository knows where the first ends."""


class Deposit(NamedTuple):
    service: Literal["zenodo", "osf", "dataverse", "doi", "archive"]
    id: str
    server: str = ""
    """Of a Dataverse, since there are many."""
    detail: str = ""
    """One file of a Zenodo record, the key of a view-only link to OSF, or the version of a Dataverse dataset."""


def trimmed(pasted: str) -> str:
    return pasted.strip().removeprefix("<").removesuffix(">")


def address_of(pasted: str) -> Repository | Deposit | None:
    """The repository or deposit that a pasted text names. None if it can only be a path."""
    text = trimmed(pasted)
    page, _, query = text.partition("#")[0].partition("?")
    page, asked = page.rstrip("/"), dict(parse_qsl(query))
    if PAPER.match(text):
        raise BadInput(f"{one_line(text)} is a paper. Give it with --paper, and its code as the source.")
    doi = DOI.fullmatch(unquote(page))
    if found := ZENODO.fullmatch(doi[1] if doi else page):
        return Deposit("zenodo", found[1], detail=unquote(found[2] or ""))
    if found := OSF.fullmatch(doi[1] if doi else page):
        return Deposit("osf", found[1].lower(), detail=asked.get("view_only", ""))
    if doi:
        return Deposit("doi", doi[1])
    if (found := DATAVERSE.fullmatch(page)) and (query or found[2] != "citation"):
        if found[2] == "file.xhtml" or "persistentId" not in asked:
            server = without_credentials(found[1])
            raise BadInput(f"This address at {server} does not name a dataset. Give the dataset's DOI.")
        return Deposit("dataverse", asked["persistentId"], found[1], asked.get("version", ""))
    found = GITHUB.fullmatch(page)
    if re.match("https?://", page) and ARCHIVE.search(page) and "/blob/" not in page and (not found or found[3]):
        return Deposit("archive", text)
    if found:
        return on_page(f"{found[1] or 'https://'}github.com/{found[2].rstrip('.')}", found[3] or "")
    if found := GITLAB.fullmatch(page):
        return on_page(found[1] or found[3], found[2] or "")
    return Repository(text) if is_url(text) else None


def on_page(url: str, page: str) -> Repository:
    """The repository and version that a GitHub or GitLab page shows. One that names no version means the newest."""
    if re.match(r"(pull|merge_requests|compare)/", page):
        advice = "Give the address of its branch, or of the repository with --ref."
        raise BadInput(f"{without_credentials(url)}/{page} is a pull request or a comparison. {advice}")
    found = re.fullmatch(r"(?:tree|blob|commits?|tags|releases/tag)/(.+)", page)
    return Repository(url, one_line(unquote(found[1]), 4096) if found else "")
