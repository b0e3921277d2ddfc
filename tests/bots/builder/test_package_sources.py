"""Packages that do not come from an index: from git, from CRAN and from Julia's server, each on loopback."""

import gzip
import io
import subprocess
import tarfile
import uuid

import pytest
from helpers import CLASSIFIER, POINTS, TASK, commit, git, write

from bots.builder.requirements import parse

USING = {"points.csv": POINTS, "run.py": "from six import LIMIT\n" + CLASSIFIER.replace("0.5", "LIMIT")}
R_STUDY = """library(cutoffs)
points <- read.csv("points.csv")
cat("accuracy:", mean((points$x > limit()) == points$label), "\\n")
"""


@pytest.mark.parametrize(
    ("line", "source"),
    [
        ("git+https://example.org/a/tool.git", ("tool", "https://example.org/a/tool.git", "", "")),
        ("-e git://github.com/a/b@v1#egg=Tool", ("tool", "https://github.com/a/b", "v1", "")),
        (
            "tool[x] @ git+ssh://git@example.org/a/b@main#subdirectory=py",
            ("tool", "https://example.org/a/b", "main", "py"),
        ),
        ("https://example.org/a/tool/archive/refs/tags/2.0.zip", ("tool", "https://example.org/a/tool", "2.0", "")),
        ("https://example.org/files/tool-1.0.tar.gz", ("tool", "https://example.org/files/tool-1.0.tar.gz", "", "")),
    ],
)
def test_an_address_is_the_only_source(line, source):
    assert tuple(parse(line).source.model_dump().values()) == source


def test_a_release_of_a_well_known_package_comes_from_the_index():
    assert str(parse("https://example.org/whl/torch-1.0.1-cp36-cp36m-linux_x86_64.whl")) == "torch==1.0.1"


@pytest.fixture
def git_server(tmp_path, site):
    """Serves a package with a well-known name, which changed after the study."""
    repo = tmp_path / "served/six"
    for limit, day in ((0.5, "2024-01-10"), (0.85, "2024-03-10")):
        setup = 'from setuptools import setup\nsetup(name="six", version="0.1", py_modules=["six"])'
        commit(write(repo, {"setup.py": setup, "six.py": f"LIMIT = {limit}\n"}), day)
    git(repo, "tag", "later")
    git(repo, "clone", "--bare", ".", tmp_path / "site/six")
    git(tmp_path / "site/six", "update-server-info")
    return site({})


@pytest.mark.parametrize(("ref", "value"), [("", 75), ("@later", 62.5)])
def test_a_package_from_git_is_locked_at_its_commit(relay, git_server, tmp_path, ref, value):
    (task,) = relay.run(USING | {"requirements.txt": f"git+{git_server}/six{ref}"}, TASK)
    wanted = subprocess.check_output(["git", "rev-parse", "HEAD" if ref else "HEAD~"], cwd=tmp_path / "served/six")
    assert task["values"] == [value] * 2, task["reason"]
    assert f"six @ git+{git_server}/six@{wanted.decode()}" in (relay.out / "setup/requirements.lock").read_text()


def test_a_package_that_git_lacks_is_not_taken_from_the_index(relay, git_server):
    (task,) = relay.run(USING | {"requirements.txt": f"git+{git_server}/gone#egg=six\npython-dateutil"}, TASK)
    assert task["verdict"] == "blocked" and f"{git_server}/gone, which could not be fetched" in task["reason"]
    assert "six==" not in (relay.out / "setup/requirements.lock").read_text()


def packed(files):
    with tarfile.open(fileobj=(content := io.BytesIO()), mode="w:gz") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    return content.getvalue()


def r_package(name, version, code, imports=""):
    about = (
        f"Package: {name}\nVersion: {version}\nTitle: A\nDescription: A.\nLicense: MIT\nAuthor: A\nImports: {imports}\n"
    )
    about += "Maintainer: A <a@example.org>\n"
    return packed({f"{name}/DESCRIPTION": about, f"{name}/NAMESPACE": 'exportPattern(".")', f"{name}/R/a.R": code})


@pytest.fixture
def cran(site, relay):
    """A snapshot of the study's day, and today's, with one package that needs another."""
    listing = "Package: cutoffs\nVersion: {}\nImports: halves\n\nPackage: halves\nVersion: 1.0\n"
    files = {
        "latest/src/contrib/Archive/cutoffs/cutoffs_0.9-1.tar.gz": r_package(
            "cutoffs", "0.9-1", "limit <- function() 0.25"
        )
    }
    for day, version, limit in (("2024-02-01", "1.0", "halves::half()"), ("latest", "2.0", "0.85")):
        files[f"{day}/src/contrib/PACKAGES.gz"] = gzip.compress(listing.format(version).encode())
        files[f"{day}/src/contrib/halves_1.0.tar.gz"] = r_package("halves", "1.0", "half <- function() 0.5")
        package = r_package("cutoffs", version, f"limit <- function() {limit}", "halves (>= 1.0),\n  stats")
        files[f"{day}/src/contrib/cutoffs_{version}.tar.gz"] = package
    relay.env["RELAY_CRAN_URL"] = site(files) + "/{date}"


def test_an_r_package_that_conda_forge_lacks_comes_from_the_days_snapshot(relay, cran):
    (task,) = relay.run({"points.csv": POINTS, "run.R": R_STUDY}, TASK)
    locked = [line.split()[:2] for line in (relay.out / "setup/r.lock").read_text().splitlines()[1:]]
    assert (task["verdict"], locked) == ("reproduced", [["halves", "1.0"], ["cutoffs", "1.0"]])
    assert "from CRAN as of 2024-02-01" in (relay.out / "reproduction_guideline.md").read_text()


def test_renvs_version_comes_from_the_archive(relay, cran):
    lock = '{"R": {"Version": "4.3.1"}, "Packages": {"cutoffs": {"Version": "0.9-1", "Source": "Repository"}}}'
    relay.run({"points.csv": POINTS, "run.R": R_STUDY, "renv.lock": lock}, TASK, options=("--repeats", 1))
    assert "Archive/cutoffs/cutoffs_0.9-1.tar.gz" in (relay.out / "setup/r.lock").read_text()
    assert relay.report["tasks"][0]["values"] == [75]


def test_an_r_package_that_is_nowhere_is_named(relay, site):
    relay.env["RELAY_CRAN_URL"] = site({})
    (task,) = relay.run({"points.csv": POINTS, "run.R": R_STUDY}, TASK)
    assert task["verdict"] == "blocked" and "Neither conda-forge nor CRAN has the R package cutoffs" in task["reason"]
    assert "R package" in task["next_step"]


def test_julia_takes_the_packages_of_its_manifest(relay, site, tmp_path):
    name, registry = str(uuid.uuid4()), "23338594-aafe-5451-b93e-139f81909106"

    def served(folder, files):
        commit(write(tmp_path / folder, files))
        tree = subprocess.check_output(["git", "rev-parse", "HEAD^{tree}"], cwd=tmp_path / folder, text=True).strip()
        return tree, packed(files)

    about = f'name = "Cutoffs"\nuuid = "{name}"\n'
    tree, package = served("package", {"Project.toml": about, "src/Cutoffs.jl": "module Cutoffs\nlimit() = 0.5\nend"})
    listed, index = served(
        "registry",
        {
            "Registry.toml": f'name = "General"\nuuid = "{registry}"\n[packages]\n'
            f'{name} = {{ name = "Cutoffs", path = "C" }}\n',
            "C/Package.toml": f'{about}repo = "none"\n',
            "C/Versions.toml": f'["1.0.0"]\ngit-tree-sha1 = "{tree}"\n',
        },
    )
    general = f"registry/{registry}/{listed}"
    files = {f"package/{name}/{tree}": package, general: index, "registries": f"/{general}\n"}
    relay.env["JULIA_PKG_SERVER"] = site(files)
    study = {
        "points.csv": POINTS,
        "Project.toml": f'[deps]\nCutoffs = "{name}"\n',
        "Manifest.toml": 'julia_version = "1.10.0"\nmanifest_format = "2.0"\n'
        f'[[deps.Cutoffs]]\ngit-tree-sha1 = "{tree}"\nuuid = "{name}"\nversion = "1.0.0"\n',
        "README.md": "```\njulia --project=. run.jl\n```",
        "run.jl": "using Cutoffs\n"
        'rows = [parse.(Float64, split(line, ",")) for line in readlines("points.csv")[2:end]]\n'
        'println("accuracy: ", sum((x > Cutoffs.limit()) == label for (x, label) in rows) / length(rows))\n',
    }
    (task,) = relay.run(study, TASK, options=("--repeats", 1))
    assert task["verdict"] == "reproduced", task["reason"]
