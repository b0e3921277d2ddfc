"""What people paste as a source or a paper. The services are stand-ins on loopback, written from their APIs' docs."""

import hashlib
import io
import json
import threading
import zipfile
from datetime import date
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

import pytest
from helpers import commit, git, write

from relay.blobs import Blobs
from relay.errors import BadInput
from relay.inputs.papers.loader import load_paper
from relay.inputs.source import snapshot
from relay.operations.batch import read_list
from relay.settings import Settings
from relay.trees import Tree


class Answer(BaseHTTPRequestHandler):
    def do_GET(self):
        """A page is bytes, JSON, a status, or another page's path."""
        self.server.asked.append(path := unquote(self.path))
        page = self.server.pages.get(path, 404)
        self.send_response(page if isinstance(page, int) else 302 if isinstance(page, str) else 200)
        if isinstance(page, str):
            self.send_header("Location", page)
        self.end_headers()
        self.wfile.write(page if isinstance(page, bytes) else json.dumps(page).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def web(tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_ALLOW_PROTOCOL", "file")
    with ThreadingHTTPServer(("127.0.0.1", 0), Answer) as server:
        server.url, server.pages, server.asked = f"http://127.0.0.1:{server.server_port}", {}, []
        for service in ("ARXIV", "ZENODO", "OSF", "DOI"):
            monkeypatch.setenv(f"RELAY_{service}_URL", server.url)
        for scheme in ("http", "https"):  # so that an address which is misread ends here too
            monkeypatch.setenv(f"{scheme}_proxy", server.url)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr("urllib.request._opener", None)
        monkeypatch.setenv("RELAY_CACHE", str(tmp_path / "cache"))
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def take(web, tmp_path):
    def take(source, ref=None, **limits):
        pinned = snapshot(source, ref, blobs := Blobs(tmp_path / "blobs"), Settings(**limits))
        tree = Tree.load(blobs, pinned.tree)
        return pinned, {name: tree.text(name) for name in tree.files}

    return take


def zipped(files):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as bundle:
        for name, text in files.items():
            bundle.writestr(zipfile.ZipInfo(name, (2018, 5, 6, 0, 0, 0)), text)
    return content.getvalue()


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    repo = commit(write(tmp_path_factory.mktemp("forge") / "study", {"run.py": "old", "part two/fit.py": "old"}))
    git(repo, "branch", "paper/final")
    git(repo, "tag", "v1")
    (repo / "out").symlink_to("..")
    git(commit(repo), "branch", "linked")
    (repo / "out").unlink()
    git(commit(write(repo, {"run.py": "new", "part two/fit.py": "new"})), "branch", "-M", "main")
    return repo


@pytest.fixture
def forge(repository, monkeypatch):
    """git's own setting leads the hosts' addresses to a folder."""
    monkeypatch.setenv("GIT_CONFIG_COUNT", "2")
    for number, url in enumerate(("https://github.com/lab/", "https://gitlab.com/lab/group/")):
        monkeypatch.setenv(f"GIT_CONFIG_KEY_{number}", f"url.file://{repository.parent}/.insteadOf")
        monkeypatch.setenv(f"GIT_CONFIG_VALUE_{number}", url)


@pytest.mark.parametrize(
    ("pasted", "file", "version"),
    [
        ("https://github.com/lab/study?tab=readme-ov-file#results", "run.py", "new"),
        (" <https://www.github.com/lab/study/#readme>\n", "run.py", "new"),
        ("github.com/lab/study/issues/3", "run.py", "new"),
        ("https://github.com/lab/study/tree/paper/final?tab=readme", "run.py", "old"),
        ("https://github.com/lab/study/tree/paper/final/part%20two", "fit.py", "old"),
        ("https://github.com/lab/study/tree/main/part%20two/", "fit.py", "new"),
        ("https://github.com/lab/study/blob/v1/part%20two/fit.py#L1", "run.py", "old"),
        ("https://github.com/lab/study/releases/tag/v1", "run.py", "old"),
        ("https://gitlab.com/lab/group/study/-/tree/v1/part%20two?ref_type=tags", "fit.py", "old"),
    ],
)
def test_a_repositorys_page_stands_for_its_code(take, forge, pasted, file, version):
    pinned, files = take(pasted)
    assert (files[file], pinned.name, pinned.dated) == (version, "study", date(2024, 2, 1))
    assert pinned.origin.endswith("/study, folder part two" if file == "fit.py" else "/study")


def test_ref_goes_before_the_pages_branch(take, forge):
    assert take("https://github.com/lab/study/tree/paper/final/part%20two", "main")[1] == {"fit.py": "new"}


@pytest.mark.parametrize(
    ("page", "said"),
    [
        ("tree/gone/code", "no branch, tag or commit 'gone'"),
        ("tree/main/gone", "no folder gone at main"),
        ("tree/main/..", "no folder"),
        ("tree/main/.git", "no folder"),
        ("tree/linked/out", "no folder"),
        ("pull/7", "--ref"),
    ],
)
def test_a_page_that_shows_no_code_is_refused(take, forge, page, said):
    with pytest.raises(BadInput, match=said):
        take(f"https://github.com/lab/study/{page}")


def at_zenodo(web, files):
    listed = []
    for name, content in files.items():
        web.pages[path := f"/api/records/12/files/{name}/content"] = content
        checksum = f"md5:{hashlib.md5(content).hexdigest()}"
        listed.append({"key": name, "size": len(content), "checksum": checksum, "links": {"self": web.url + path}})
    web.pages["/api/records/11"] = "/api/records/12"
    web.pages["/api/records/12"] = {"id": 12, "created": "2020-03-04T17:00:52.979185+00:00", "files": listed}


@pytest.mark.parametrize(
    "pasted",
    [
        "https://zenodo.org/records/12",
        "zenodo.org/record/12#.YAbc",
        "https://zenodo.org/doi/10.5281/zenodo.11",
        "10.5281/zenodo.11",
        "DOI: 10.5281/ZENODO.12.",
        "https://dx.doi.org/10.5281%2Fzenodo.12",
    ],
)
def test_a_release_at_zenodo_is_unpacked_and_keeps_its_date(take, web, pasted):
    release = zipped({"lab-study-abc/run.py": "code", "lab-study-abc/README.md": "inner"})
    at_zenodo(web, {"lab/study-v1.zip": release, "my data.csv": b"1", "README.md": b"outer"})
    pinned, files = take(pasted)
    assert files == {"run.py": "code", "README.md": "inner", "my data.csv": "1"}
    assert (pinned.origin, pinned.dated) == ("https://zenodo.org/records/12", date(2018, 5, 6))
    assert (pinned.name[:8], list(pinned.left_out)) == ("zenodo-1", ["README.md"])


def test_archives_are_unpacked_only_if_they_hold_the_code(take, web):
    archives = {"code.zip": zipped({"run.py": "", "b.py": ""}), "v2.zip": zipped({"data/x.csv": ""})}
    at_zenodo(web, archives)
    assert take("10.5281/zenodo.12")[1].keys() == {"code/run.py", "code/b.py", "data/x.csv"}
    assert take("https://zenodo.org/records/12/files/code.zip?download=1")[1].keys() == {"run.py", "b.py"}
    at_zenodo(web, archives | {"main.R": b""})
    pinned, files = take("10.5281/zenodo.12")
    assert (files.keys(), pinned.dated) == ({"code.zip", "v2.zip", "main.R"}, date(2020, 3, 4))


def test_a_record_past_the_limit_is_refused_before_it_is_fetched(take, web):
    at_zenodo(web, {"a.py": bytes(600), "b.py": bytes(600)})
    with pytest.raises(BadInput, match="RELAY_MAX_SOURCE_BYTES"):
        take("10.5281/zenodo.12", max_source_bytes=1000)
    assert web.asked == ["/api/records/12"]
    assert len(take("10.5281/zenodo.12", max_source_bytes=1200)[1]) == 2


@pytest.mark.parametrize(
    ("pages", "said"),
    [
        ({"/api/records/12": 410}, "withdrawn"),
        ({"/api/records/12": b"<html>Down for maintenance"}, "could not be understood"),
        ({"/api/records/12": {"id": 12, "files": []}}, "restricted"),
        ({"/api/records/12/files/run.py/content": 429}, "too many requests"),
        ({"/api/records/12/files/run.py/content": b"co"}, "checksum"),
        ({"/api/records/12/files/run.py/content": bytes(2000)}, "RELAY_MAX_SOURCE_BYTES"),
    ],
)
def test_a_record_that_cannot_be_had_whole_is_refused(take, web, pages, said):
    at_zenodo(web, {"run.py": b"code"})
    web.pages |= pages
    with pytest.raises(BadInput, match=said):
        take("10.5281/zenodo.12", max_source_bytes=1000)


def test_a_record_names_no_file_of_this_machine(take, web, tmp_path):
    at_zenodo(web, {"../../../../escaped.py": b""})
    with pytest.raises(BadInput, match="outside"):
        take("10.5281/zenodo.12")
    at_zenodo(web, {"run.py": b"own"})
    web.pages["/api/records/12"]["files"][0]["links"]["self"] = f"file://{write(tmp_path, {'own': 'own'})}/own"
    with pytest.raises(BadInput, match="not a public http or https address"):
        take("10.5281/zenodo.12")


@pytest.mark.parametrize(
    ("pasted", "key"),
    [
        ("https://osf.io/ab3de/files/osfstorage", ""),
        ("https://doi.org/10.17605/OSF.IO/AB3DE", ""),
        ("osf.io/ab3de/?view_only=SECRET", "view_only=SECRET"),
    ],
)
def test_a_project_at_osf_comes_with_its_folders_and_components(take, web, pasted, key):
    def serve(path, page, *query):
        web.pages["?".join(filter(None, [path, "&".join(filter(None, [*query, key]))]))] = page
        return web.url + path

    def item(kind, path, attributes, **lists):
        """Each list has one item on a page."""
        related = {}
        for name, items in lists.items():
            for at, each in enumerate(items or [None]):
                following = f"{web.url}{path}/{name}/?page={at + 2}" if at + 1 < len(items) else None
                page = {"data": [each] if each else [], "links": {"next": following}}
                href = serve(f"{path}/{name}/", page, "page[size]=100", f"page={at + 1}" if at else "")
            related[name] = {"links": {"related": {"href": href}}}
        return {"type": kind, "attributes": attributes, "relationships": related}

    def file(name):
        hashes = {"sha256": hashlib.sha256(name.encode()).hexdigest()}
        about = {"kind": "file", "name": name, "size": len(name), "date_modified": "2017-10-17T19:24:12.264Z"}
        link = serve(f"/download/{name}", name.encode())
        return item("files", "", about | {"extra": {"hashes": hashes}}) | {"links": {"download": link}}

    def node(name, files, children=(), more=()):
        storage = item("files", f"/{name}/osfstorage", {"provider": "osfstorage"}, files=files)
        return item("nodes", f"/{name}", {"title": name}, files=[storage, *more], children=children)

    folder = item("files", "/folder", {"kind": "folder", "name": "data"}, files=[file("x.csv"), file("y.csv")])
    elsewhere = item("files", "/dropbox", {"provider": "dropbox"})
    project = node("Project", [file("run.R"), folder], [node("Study2", [file("two.R")])], [elsewhere])
    serve("/v2/nodes/ab3de/", {"data": project})
    serve("/v2/guids/ab3de/", f"/v2/nodes/ab3de/?{key}".rstrip("?"))
    pinned, files = take(pasted)
    assert files == {"run.R": "run.R", "data/x.csv": "x.csv", "data/y.csv": "y.csv", "Study2/two.R": "two.R"}
    assert (pinned.name, pinned.dated, list(pinned.left_out)) == ("osf-ab3de", date(2017, 10, 17), ["dropbox"])
    assert "SECRET" not in pinned.model_dump_json()


@pytest.mark.parametrize(
    ("pasted", "version"),
    [
        ("doi:10.7910/DVN/ABC123", ":latest-published"),
        ("{}/dataset.xhtml?persistentId=doi%3A10.7910%2FDVN%2FABC123&version=2.1#files", "2.1"),
    ],
)
def test_a_dataset_at_a_dataverse_comes_with_its_original_tables(take, web, pasted, version):
    def entry(number, label, content, query="", **more):
        web.pages[f"/api/access/datafile/{number}{query}"] = content
        checksum = {"type": "SHA-1", "value": hashlib.sha1(content).hexdigest()}
        file = {"id": number, "filesize": len(content), "checksum": checksum, "creationDate": "2016-01-02"}
        return {"label": label, "restricted": False, "dataFile": file | more}

    original = {"originalFileName": "votes.csv", "originalFileFormat": "text/csv", "originalFileSize": 3}
    files = [
        entry(1, "run.R", b"code"),
        entry(2, "votes.tab", b"a,b", "?format=original", **original) | {"directoryLabel": "data/raw"},
        entry(3, "names.csv", b"") | {"restricted": True},
    ]
    about = {"versionNumber": 2, "versionMinorNumber": 1, "releaseTime": "2023-01-01T00:00:00Z", "files": files}
    web.pages[f"/api/datasets/:persistentId/versions/{version}?persistentId=doi:10.7910/DVN/ABC123"] = {"data": about}
    target = {"type": "URL", "data": {"value": f"{web.url}/citation?persistentId=doi:10.7910/DVN/ABC123"}}
    web.pages["/api/handles/10.7910/DVN/ABC123"] = {"values": [{"type": "HS_ADMIN", "data": {}}, target]}
    pinned, files = take(pasted.format(web.url))
    assert (files, list(pinned.left_out)) == ({"run.R": "code", "data/raw/votes.csv": "a,b"}, ["names.csv"])
    assert (pinned.name, pinned.dated) == ("ABC123", date(2016, 1, 2))
    assert pinned.origin == "doi:10.7910/DVN/ABC123, version 2.1"


def test_a_batch_takes_the_same_addresses(tmp_path):
    rows = "source\n10.5281/zenodo.12\ngithub.com/lab/study/tree/main/code\nosf.io/ab3de\n"
    papers = read_list(write(tmp_path, {"list.csv": rows}) / "list.csv")
    assert [each.name for each in papers] == ["zenodo-12", "study", "osf-ab3de"]


def test_an_archives_address_is_a_source(take, web):
    web.pages["/lab/study.zip?token=SECRET"] = zipped({"study-main/run.py": "code"})
    pinned, files = take(f"{web.url}/lab/study.zip?token=SECRET")
    assert (files, pinned.name, pinned.origin) == ({"run.py": "code"}, "study", f"{web.url}/lab/study.zip")


@pytest.mark.parametrize(
    ("pasted", "said"),
    [
        ("10.1000/article", "leads to .*/article, which is not Zenodo"),
        ("10.1000/mistyped", "it was not found"),
        ("https://osf.io/us3r1", "not a project"),
        ("{}/file.xhtml?fileId=3", "Give the dataset's DOI"),
        ("https://arxiv.org/abs/2101.00001", "--paper"),
    ],
)
def test_an_address_of_something_else_is_named(take, web, pasted, said):
    web.pages["/api/handles/10.1000/article"] = {"values": [{"type": "URL", "data": {"value": f"{web.url}/article"}}]}
    web.pages["/v2/guids/us3r1/"] = {"data": {"type": "users"}}
    with pytest.raises(BadInput, match=said):
        take(pasted.format(web.url))


@pytest.mark.parametrize(
    ("pasted", "paper"),
    [
        ("https://arxiv.org/abs/2101.00001v2?context=cs.LG", "2101.00001v2"),
        ("arxiv.org/pdf/2101.00001v2.pdf#page=7", "2101.00001v2"),
        ("https://arxiv.org/html/2101.00001v2/#S4.T1", "2101.00001v2"),
        ("https://ar5iv.labs.arxiv.org/html/2101.00001", "2101.00001"),
        ("http://export.arxiv.org/e-print/0706.0001", "0706.0001"),
        ("https://doi.org/10.48550/arXiv.2101.00001", "2101.00001"),
        ("arXiv:2101.00001v1 [cs.LG] 1 Jan 2021", "2101.00001v1"),
        ("https://arxiv.org/abs/math.GT/0309136v2", "math/0309136v2"),
        ("<arXiv:hep-th/9901001>", "hep-th/9901001"),
    ],
)
def test_each_form_of_an_arxiv_address_gets_the_source_of_that_version(web, pasted, paper):
    web.pages[f"/e-print/{paper}"] = rb"\begin{document}Text.\end{document}"
    load_paper(pasted, Settings())
    assert web.asked == [f"/e-print/{paper}"]
