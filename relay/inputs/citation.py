"""Reads CITATION.cff, and turns it into Zenodo's metadata."""

import html
import re
import unicodedata
from typing import Any, NamedTuple

import yaml

from relay.errors import BadInput
from relay.text import decode, one_line

NAME = "CITATION.cff"
LARGEST = 1 << 20


class Author(NamedTuple):
    name: str
    """`Family, Given` for a person."""
    is_person: bool
    affiliation: str
    orcid: str


class Citation(NamedTuple):
    title: str
    authors: list[Author]
    licences: list[str]
    """SPDX's names."""
    abstract: str
    version: str
    released: str
    keywords: list[str]
    code: str
    """The repository's address."""
    paper: str
    """The DOI of the preferred citation."""


def parse_citation(content: bytes) -> Citation:
    try:
        if len(content) > LARGEST:
            raise ValueError("it is over 1 MB")
        # This loader leaves every value as it is typed: version 1.10 is not 1.1, and the name No is not false.
        fields = mapping(yaml.load(decode(content).replace("\xa0", " "), yaml.BaseLoader), "the file")
        authors = [author(mapping(each, "each of `authors`")) for each in listed(fields, "authors")]
        if not authors:
            raise ValueError("it names no `authors`")
        if not re.fullmatch(r"(\d{4}-(0[1-9]|1[0-2])-[0-3]\d)?", released := text(fields, "date-released")):
            raise ValueError(f"`date-released` is {released!r}, and must be written YYYY-MM-DD")
        licences = texts(fields, "license")
        if wrong := next((each for each in licences if not re.fullmatch(r"(?a)\w+([.-]\w+)*\+?", each)), None):
            raise ValueError(f"`license` is {wrong!r}, and must be an SPDX name such as MIT or CC-BY-4.0")
        if "licence" in fields and not licences:
            raise ValueError("`licence` must be spelt `license`")
        paper = text(mapping(fields.get("preferred-citation") or {}, "`preferred-citation`"), "doi")
        return Citation(
            text(fields, "title"),
            authors,
            licences,
            text(fields, "abstract"),
            text(fields, "version"),
            released,
            texts(fields, "keywords"),
            text(fields, "repository-code"),
            paper,
        )
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1} " if error.problem_mark else "it "
        cause = f"{line}is not YAML ({error.problem})"
    except (ValueError, yaml.YAMLError, RecursionError) as error:
        cause = str(error)
    raise BadInput(f"{NAME} cannot be used: {one_line(cause)}. Correct it, and give it with --citation.")


def mapping(value: object, what: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise ValueError(f"{what} must be lines of `key: value`")
    return {key.strip().lower(): each for key, each in value.items()}


def listed(fields: dict[str, Any], key: str) -> list[Any]:
    value = fields.get(key) or []
    return value if isinstance(value, list) else [value]


def text(fields: dict[str, Any], key: str) -> str:
    if not isinstance(value := fields.get(key, ""), str):
        raise ValueError(f"`{key}` must be one piece of text")
    return "" if value in ("null", "~") else one_line(unicodedata.normalize("NFC", value), 20_000)


def texts(fields: dict[str, Any], key: str) -> list[str]:
    return list(filter(None, (text({key: each}, key) for each in listed(fields, key))))


def author(fields: dict[str, Any]) -> Author:
    family = f"{text(fields, 'name-particle')} {text(fields, 'family-names')}".strip()
    person = ", ".join(filter(None, [family, text(fields, "given-names"), text(fields, "name-suffix")]))
    if not (name := person or text(fields, "name") or text(fields, "alias")):
        raise ValueError("an author has no `family-names`, `given-names` or `name`")
    given = text(fields, "orcid")
    orcid = re.fullmatch(r"(?i)(?:(?:https?://)?(?:www\.)?orcid\.org/)?((?:\d{4}-){3}\d{3}[\dX])/?", given)
    if given and not (orcid and has_check_digit(orcid[1].upper())):
        raise ValueError(f"the `orcid` of {name}, {given!r}, is not a valid ORCID")
    return Author(name, bool(person), text(fields, "affiliation"), orcid[1].upper() if orcid else "")


def has_check_digit(orcid: str) -> bool:
    """Whether the last digit is right, by ISO 7064's MOD 11-2. Zenodo refuses a record with one that is not."""
    digits = [10 if each == "X" else int(each) for each in reversed(orcid.replace("-", ""))]
    return sum(digit << place for place, digit in enumerate(digits)) % 11 == 1


def for_zenodo(citation: Citation, name: str, outcome: str) -> dict[str, Any]:
    """The `metadata` of Zenodo's deposit API, which is also the form of `.zenodo.json`. It takes one licence."""
    related = [
        {"identifier": identifier, "relation": relation}
        for identifier, relation in ((citation.paper, "isSupplementTo"), (citation.code, "isDerivedFrom"))
        if identifier
    ]
    creators = [{"name": each.name, "affiliation": each.affiliation, "orcid": each.orcid} for each in citation.authors]
    fields = {
        "upload_type": "software",
        "title": citation.title or name,
        "description": "".join(f"<p>{html.escape(each)}</p>" for each in (citation.abstract, outcome) if each),
        "creators": list(map(filled, creators)),
        "access_right": "open",
        "license": "".join(citation.licences[:1]).lower(),
        "version": citation.version,
        "publication_date": citation.released,
        "keywords": citation.keywords,
        "related_identifiers": related,
    }
    return filled(fields)


def filled(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value}
