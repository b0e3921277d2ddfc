"""Machines as researchers have them. `ops/installs.py` tries the ways of installing for real."""

import asyncio
import errno
import fcntl
import os
import shutil
import stat
import subprocess
import sys
import zipfile
from datetime import date
from threading import Event
from types import SimpleNamespace

import psutil
import pytest
import rattler
from conftest import CACHE
from helpers import clean_shell, commit, git, write

from bots.builder.python2 import lock_python2
from bots.builder.resolvers import lock_packages
from bots.execution import resolver
from bots.planner.launchers import launchers
from bots.resources import render
from relay.blobs import Blobs
from relay.client import Client
from relay.errors import BadInput, Unavailable
from relay.frontends.cli import doctor
from relay.inputs.source import snapshot
from relay.records import Experiment, Options, Recipe
from relay.runtime.caches import using
from relay.runtime.machine import hardware
from relay.runtime.machine.scratch import locked, scratch
from relay.runtime.sandbox import Job, Mount, open_sandbox, process
from relay.runtime.sandbox import bubblewrap as wrapping
from relay.settings import Settings
from relay.trees import Tree


@pytest.fixture
def nfs(monkeypatch):
    """NFS's rules for flock(2). A lock on a folder holds only on its own machine, so here it does nothing."""
    flock = fcntl.flock

    def emulated(file, how):
        number = file if isinstance(file, int) else file.fileno()
        if stat.S_ISDIR(os.fstat(number).st_mode):
            return
        if fcntl.fcntl(number, fcntl.F_GETFL) & os.O_ACCMODE == (os.O_WRONLY if how & fcntl.LOCK_SH else os.O_RDONLY):
            raise OSError(errno.EBADF, os.strerror(errno.EBADF))
        flock(file, how)

    monkeypatch.setattr(fcntl, "flock", emulated)


def test_a_shared_lock_works_on_nfs(nfs, tmp_path):
    with using(tmp_path / "environment"), using(tmp_path / "environment"):
        assert (tmp_path / "environment.used").exists()


def test_another_machine_leaves_a_live_scratch_folder_alone(nfs, tmp_path):
    (tmp_path / "scratch/abandoned").mkdir(parents=True)
    (tmp_path / "scratch/gone.lock").touch()
    with scratch(tmp_path) as first, scratch(tmp_path):
        assert first.is_dir()
    assert not list((tmp_path / "scratch").iterdir())


def test_a_disk_without_locks_is_named(monkeypatch, tmp_path):
    def refuse(file, how):
        raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))

    monkeypatch.setattr(fcntl, "flock", refuse)
    with pytest.raises(Unavailable, match=r"cannot be locked.*RELAY_CACHE"), scratch(tmp_path):
        pass


@pytest.mark.parametrize(
    ("home", "kind"), [("/home/ada/store", "nfs4"), ("/home/ada/local/x", None), ("/homely", None)]
)
def test_a_store_on_a_network_disk_is_named(monkeypatch, home, kind):
    mounts = [("/", "xfs"), ("/home", "autofs"), ("/home", "nfs4"), ("/home/ada/local", "ext4")]
    listed = [SimpleNamespace(mountpoint=point, fstype=name) for point, name in mounts]
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: listed)
    risk = hardware.risk_to_store(Settings(home=home).home)
    assert f"({kind})" in risk and "RELAY_HOME" in risk if kind else risk is None
    if kind:
        with pytest.raises(Unavailable, match="SQLite"):
            doctor.home(Settings(home=home))


def test_the_certificates_that_our_python_trusts_are_in_the_sandbox(bubblewrap, tmp_path):
    """conda's are in its prefix, beside what a job must not see."""
    write(tmp_path, {"conda/ssl/cacert.pem": "trusted", "conda/ssl/private.key": ""})
    (tmp_path / "conda/ssl/cert.pem").symlink_to("cacert.pem")
    program = f"""import ssl, pathlib, threading
own = ssl.get_default_verify_paths()._replace(openssl_cafile="{tmp_path}/conda/ssl/cert.pem")
ssl.get_default_verify_paths = lambda: own
from relay.sandbox import Job, Settings, open_sandbox
job = Job(["bash", "-c", "cd {tmp_path}/conda/ssl; ls; cat cert.pem"], pathlib.Path("{tmp_path}/tmp"), 60)
print(open_sandbox("bubblewrap", Settings()).run(job, threading.Event()).tail)"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "cert.pem\ntrusted\n"


@pytest.fixture(scope="module")
def old_python(bubblewrap):
    """The prefix of a real Python 3.6, which is what `python3` is on RHEL 8."""

    async def fetch():
        wanted = await rattler.solve(
            ["conda-forge"], ["python 3.6.*"], virtual_packages=rattler.VirtualPackage.detect()
        )
        await rattler.install(wanted, prefix, cache_dir=CACHE / "packages/conda", show_progress=False)

    with locked((prefix := CACHE / "python36").with_suffix(".lock")):
        if not (prefix / "ready").exists():
            asyncio.run(fetch())
            (prefix / "ready").touch()
    return prefix


@pytest.mark.parametrize("kind", ["bubblewrap", "none"])
def test_a_job_gets_our_python_and_not_the_python3_beside_it(old_python, monkeypatch, tmp_path, kind):
    monkeypatch.setattr(process, "PYTHON", old_python)
    job = Job(["python3", "-c", "import sys; print(sys.version)"], tmp_path, 60, [Mount(old_python, str(old_python))])
    assert open_sandbox(kind, Settings()).run(job, Event()).tail == f"{sys.version}\n"


@pytest.mark.parametrize("script", ["experiments/run_main.sh", "verify.sh", "setup/02_data.sh", "setup/00_source.sh"])
def test_an_artifact_passes_over_an_old_python3_or_names_it(old_python, tmp_path, script):
    experiment = Experiment(name="main", command="echo ran", tasks=(), found_in="")
    scripts = {
        "verify.sh": render("bots.packager", "verify.sh", runnable=["main"], skipped=[], patches_only=False),
        "setup/02_data.sh": render("bots.execution", "02_data.sh", downloads={}, data=True),
        "setup/00_source.sh": render("bots.packager", "00_source.sh"),
        **dict.fromkeys(("setup/check.py", "setup/source.py"), "if said := 'ran': print(said)"),
        "src/README": "",
    }
    launchers(Tree(Blobs(tmp_path / "blobs")), [experiment]).add(scripts).write_to(tmp_path / "artifact")
    (tmp_path / "bin").mkdir()
    for name in ("bash", "dirname"):
        (tmp_path / "bin" / name).symlink_to(shutil.which(name))

    def attempt():
        argument = "main" if script == "verify.sh" else "0"
        path = f"{tmp_path}/bin:{old_python}/bin"
        return clean_shell(tmp_path / "artifact" / script, argument, PATH=path, SKIP_SETUP="1")

    refused = attempt()
    assert (refused.returncode, refused.stderr.count("\n"), "3.10 or later" in refused.stderr) == (1, 1, True)
    (tmp_path / "bin" / process.INTERPRETER.name).symlink_to(process.INTERPRETER)
    done = attempt()
    assert (done.returncode, done.stdout[:4]) == (0, "ran\n"), done.stderr


@pytest.mark.xdist_group("docker")
def test_an_image_with_an_old_python3_is_named(old_python, docker):
    needed = [old_python / "bin/python3.6", *old_python.glob("lib/python3.6/*.py")]
    needed += [*old_python.glob("lib/python3.6/encodings/*.py"), *old_python.glob("lib/libpython3.6m.so.1*")]
    files = {f"old/{path.relative_to(old_python)}": path.read_bytes() for path in needed}
    files["old/bin/python3"] = b'#!/bin/sh\nexec python3.6 -S "$@"\n'
    recipe = f"FROM {docker.env['RELAY_DOCKER_IMAGE']}\nCOPY old /usr/local\nRUN chmod +x /usr/local/bin/python3*"
    docker.build("old-python3", recipe, **files)
    with pytest.raises(Unavailable, match=r"older than 3\.10\. .*RELAY_DOCKER_IMAGE"):
        open_sandbox("docker", Settings(docker_image="old-python3")).system_image(Event(), print)


def test_a_python_that_needs_what_the_sandbox_hides_is_named(bubblewrap, monkeypatch, tmp_path):
    monkeypatch.setattr(wrapping, "INTERPRETER", tmp_path / "module/bin/python3.12")
    with pytest.raises(Unavailable, match="module/bin/python3.12 does not work in the sandbox"):
        open_sandbox("bubblewrap", Settings(cache=tmp_path))


@pytest.fixture
def forbidding(monkeypatch, tmp_path):
    """Makes bubblewrap answer as it does under one setting of the kernel's."""
    write(tmp_path, {"bin/bwrap": "#!/bin/sh\necho 'bwrap: setting up uid map: Permission denied' >&2; exit 1"})
    (tmp_path / "bin/bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    monkeypatch.setenv("RELAY_CACHE", str(tmp_path))
    monkeypatch.setattr(wrapping, "KERNEL", tmp_path, raising=False)
    return lambda setting, value: write(tmp_path, {setting.replace(".", "/"): f"{value}\n"})


@pytest.mark.parametrize(
    ("setting", "value", "said"),
    [
        ("kernel.apparmor_restrict_unprivileged_userns", 1, r"AppArmor .* give \S+/bin/bwrap the profile .*userns=0"),
        ("kernel.apparmor_restrict_unprivileged_userns", 0, r"denied\)\. Allow user namespaces"),
        ("kernel.unprivileged_userns_clone", 0, "sysctl kernel.unprivileged_userns_clone=1"),
        ("user.max_user_namespaces", 0, "sysctl user.max_user_namespaces="),
    ],
)
def test_what_forbids_bubblewrap_is_named(forbidding, setting, value, said):
    forbidding(setting, value)
    with pytest.raises(Unavailable, match=said):
        open_sandbox("bubblewrap", Settings())


def test_doctor_names_apparmor_also_where_docker_steps_in(forbidding, monkeypatch):
    forbidding("kernel.apparmor_restrict_unprivileged_userns", 1)
    engine = SimpleNamespace(name="docker", run=lambda job, stop: SimpleNamespace(ok=True))
    monkeypatch.setattr(doctor, "open_sandbox", lambda kind, settings: engine)
    assert "AppArmor" in doctor.sandbox(Settings())


@pytest.mark.parametrize("fault", ["dubious ownership", "bad object", "git is not installed"])
def test_a_history_that_git_cannot_read_is_not_passed_over(tmp_path, monkeypatch, fault):
    repo = commit(write(tmp_path / "study", {"run.py": ""}), "2019-03-01")
    if fault == "dubious ownership":
        monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
        monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
    elif fault == "bad object":
        shutil.rmtree(repo / ".git/objects")
        (repo / ".git/objects").mkdir()
    else:
        monkeypatch.setenv("PATH", str(tmp_path))
    given = str(repo), None, Blobs(tmp_path / "blobs"), Settings(cache=tmp_path / "cache")
    with pytest.raises(BadInput, match=f"{fault}.*--as-of") as raised:
        snapshot(*given, needs_date=True)
    assert (f"safe.directory {repo}`" in str(raised.value)) == (fault == "dubious ownership")
    assert fault in snapshot(*given).dated_by


def test_a_run_on_another_users_repository_needs_a_date(bubblewrap, tmp_path, monkeypatch):
    repo = str(commit(write(tmp_path / "study", {"run.py": ""})))
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
    with Client(Settings(home=tmp_path / "home")) as client:
        with pytest.raises(BadInput, match="safe.directory"):
            client.submit(repo, Options(), out=tmp_path / "out")
        run = client.submit(repo, Options(as_of=date(2019, 3, 1)), out=tmp_path / "out")
        assert "dubious ownership" in client.journal.state(run).request.source.dated_by


def test_a_shallow_clone_is_named_and_an_empty_history_is_no_fault(tmp_path):
    git(tmp_path, "clone", "--depth=1", f"file://{commit(write(tmp_path / 'study', {'run.py': ''}))}", "shallow")
    git(write(tmp_path / "new", {"run.py": ""}), "init")
    given = None, Blobs(tmp_path / "blobs"), Settings(cache=tmp_path / "cache")
    assert "shallow" in snapshot(str(tmp_path / "shallow"), *given, needs_date=True).dated_by
    assert snapshot(str(tmp_path / "new"), *given, needs_date=True).dated_by == "the newest code file's time"


def test_a_mirror_without_upload_times_is_named(bubblewrap, site, monkeypatch, tmp_path):
    page = '<a href="wheel-1-py3-none-any.whl"{}>wheel-1-py3-none-any.whl</a>'
    monkeypatch.delenv("UV_DEFAULT_INDEX", raising=False)
    monkeypatch.setenv("PIP_INDEX_URL", site({"wheel/index.html": page.format("")}))
    monkeypatch.setattr(resolver, "sandbox_of", lambda turn: bubblewrap)
    turn = SimpleNamespace(settings=Settings(cache=tmp_path / "cache"), stop=Event(), say=print)
    recipe = Recipe(as_of=date(2020, 1, 1), python="3.8")
    for attempt in (
        lambda: lock_packages(turn, recipe, lambda: None, {}),
        lambda: lock_python2(turn, recipe, lambda: None),
        lambda: doctor.packages(turn.settings),
    ):
        with pytest.raises(Unavailable, match="does not say when its files were uploaded.*PIP_INDEX_URL"):
            attempt()
    site({"wheel/index.html": page.format(' data-upload-time="2019-01-01T00:00:00Z"')})
    with zipfile.ZipFile(tmp_path / "site/wheel/wheel-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("wheel-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: wheel\nVersion: 1\n")
    assert "answers" in doctor.packages(turn.settings)
