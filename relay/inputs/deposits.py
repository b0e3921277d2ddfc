"""Lists the files of a record at Zenodo, OSF or a Dataverse, through each one's API."""

import json
import urllib.request
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from http.client import HTTPException, HTTPResponse
from typing import Any, NamedTuple
from urllib.error import HTTPError
from urllib.parse import parse_qsl, quote, urlencode, urlsplit

from relay.errors import BadInput, is_disk_full
from relay.inputs.addresses import Deposit, address_of
from relay.inputs.git import without_credentials
from relay.settings import Settings
from relay.text import one_line

BY_HAND = "Download its files, and give the folder."
MAX_LISTING = 10**8
REFUSALS = {
    401: "it is private",
    403: "access is restricted",
    404: "it was not found",
    410: "it was withdrawn",
    429: "the server got too many requests from this machine",
}


class File(NamedTuple):
    path: str
    url: str
    size: int | None = None
    checksum: str = ""
    """As `md5:…`."""
    uploaded: str = ""
    withheld: str = ""
    """Why it cannot be had."""


class Listing(NamedTuple):
    origin: str
    """Names the version that was taken."""
    files: Iterable[File]


@contextmanager
def opened(url: str) -> Iterator[HTTPResponse]:
    address = one_line(without_credentials(url))
    if not url.startswith(("http://", "https://")) or "@" in urlsplit(url).netloc:
        raise BadInput(f"{address} is not a public http or https address. {BY_HAND}")
    request = urllib.request.Request(
        quote(url, safe="%/:?=&#@+,;[]"), headers={"User-Agent": "ReproRelay", "Accept": "*/*"}
    )
    try:
        with urllib.request.urlopen(request, timeout=60) as reply:
            yield reply
    except (OSError, HTTPException) as error:
        if is_disk_full(error):
            raise
        cause = REFUSALS.get(error.code, error) if isinstance(error, HTTPError) else error
        raise BadInput(f"{address} could not be fetched ({one_line(str(cause))}). {BY_HAND}") from None


def get_json(url: str) -> Any:
    with opened(url) as reply:
        return json.loads(reply.read(MAX_LISTING))


def zenodo(deposit: Deposit, settings: Settings) -> Listing:
    """A record's files. The id that stands for all its versions leads to the newest."""
    record = get_json(f"{settings.zenodo_url}/api/records/{deposit.id}")
    files = [
        File(each["key"], each["links"]["self"], each["size"], each["checksum"], record["created"])
        for each in record.get("files") or ()
        if deposit.detail in ("", each["key"])
    ]
    return Listing(f"https://zenodo.org/records/{record['id']}", files)


def osf(deposit: Deposit, settings: Settings) -> Listing:
    """The files of a project or a registration, or one file. OSF's components become folders."""

    def keyed(url: str, **more: str) -> str:
        parts, key = urlsplit(url), {"view_only": deposit.detail} if deposit.detail else {}
        return parts._replace(query=urlencode(more | dict(parse_qsl(parts.query)) | key)).geturl()

    def related(item: Any, name: str) -> Iterator[Any]:
        url = item["relationships"].get(name, {}).get("links", {}).get("related", {}).get("href")
        while url:
            page = get_json(keyed(url, **{"page[size]": "100"}))
            yield from page["data"]
            url = page["links"].get("next")

    def walk(item: Any, folder: str) -> Iterator[File]:
        about = item["attributes"]
        if item["type"] != "files":
            for storage in related(item, "files"):
                if (name := storage["attributes"]["provider"]) != "osfstorage":
                    yield File(f"{folder}{name}", "", withheld="it is kept at another service")
                for each in related(storage, "files") if name == "osfstorage" else ():
                    yield from walk(each, folder)
            for child in related(item, "children"):
                yield from walk(child, f"{folder}{child['attributes']['title'].replace('/', '-')}/")
        elif about["kind"] == "folder":
            for each in related(item, "files"):
                yield from walk(each, f"{folder}{about['name']}/")
        else:
            digest, url = about["extra"]["hashes"].get("sha256"), keyed(item["links"]["download"])
            checksum = f"sha256:{digest}" if digest else ""
            yield File(folder + about["name"], url, about["size"], checksum, about["date_modified"] or "")

    top = get_json(keyed(f"{settings.osf_url}/v2/guids/{deposit.id}/"))["data"]
    if top["type"] not in ("nodes", "registrations", "files"):
        raise BadInput(f"osf.io/{deposit.id} is not a project, registration or file. Give the project with the code.")
    return Listing(f"https://osf.io/{deposit.id}", walk(top, ""))


def dataverse(deposit: Deposit, settings: Settings) -> Listing:
    """A dataset's files. Tables are taken as they were uploaded, not as the `.tab` files that Dataverse makes."""
    wanted = f"{quote(deposit.detail) or ':latest-published'}?{urlencode({'persistentId': deposit.id})}"
    version = get_json(f"{deposit.server}/api/datasets/:persistentId/versions/{wanted}")["data"]

    def listed(entry: Any) -> File:
        file = entry["dataFile"]
        name, size, url = entry["label"], file["filesize"], f"{deposit.server}/api/access/datafile/{file['id']}"
        checksum = f"{file['checksum']['type']}:{file['checksum']['value']}"
        if "originalFileName" in file:
            name, size, url = file["originalFileName"], file.get("originalFileSize"), f"{url}?format=original"
        elif "originalFileFormat" in file:  # the size and the checksum are not those of what is served
            size, checksum = None, ""
        path = "/".join(filter(None, [entry.get("directoryLabel"), name]))
        uploaded = file.get("creationDate") or version["releaseTime"]
        return File(path, url, size, checksum, uploaded, "access is restricted" * bool(entry.get("restricted")))

    origin = f"{deposit.id}, version {version['versionNumber']}.{version['versionMinorNumber']}"
    return Listing(origin, map(listed, version["files"]))


def doi(deposit: Deposit, settings: Settings) -> Listing:
    values = get_json(f"{settings.doi_url}/api/handles/{quote(deposit.id)}")["values"]
    target = [each["data"]["value"] for each in values if each["type"] == "URL"][0]
    if not isinstance(found := address_of(target), Deposit) or found.service == "doi":
        place = one_line(without_credentials(target))
        raise BadInput(f"The DOI {deposit.id} leads to {place}, which is not Zenodo, OSF or a Dataverse. {BY_HAND}")
    return listing_of(found, settings)


def archive(deposit: Deposit, settings: Settings) -> Listing:
    origin = without_credentials(deposit.id)
    return Listing(origin, [File(origin.rstrip("/").rpartition("/")[2], deposit.id)])


def listing_of(deposit: Deposit, settings: Settings) -> Listing:
    services = {"zenodo": zenodo, "osf": osf, "dataverse": dataverse, "doi": doi, "archive": archive}
    return services[deposit.service](deposit, settings)
