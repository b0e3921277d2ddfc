import socket
import threading
import uuid

import psutil
import pytest
from helpers import wait_for

from relay.errors import Stopped
from relay.runtime.machine import hardware
from relay.runtime.sandbox import Job, Mount, open_sandbox
from relay.settings import Settings

ISOLATING = ["bubblewrap", pytest.param("docker", marks=pytest.mark.xdist_group("docker"))]


def opened(request):
    if request.param != "none":
        request.getfixturevalue(request.param)
    return open_sandbox(request.param, Settings(max_memory_bytes="400MB", max_output_bytes="5MB", max_processes=60))


@pytest.fixture(params=[*ISOLATING, "none"])
def box(request):
    return opened(request)


@pytest.fixture(params=ISOLATING)
def walls(request):
    return opened(request)


def run(box, folder, script, timeout=60, stop=None, **rest):
    return box.run(Job(["bash", "-c", script], folder / "tmp", timeout, **rest), stop or threading.Event())


def alive(marker):
    return [each for each in psutil.process_iter(["cmdline"]) if marker in (each.info["cmdline"] or [])]


def test_status_and_both_streams_come_back(box, tmp_path):
    result = run(box, tmp_path, "echo out; echo err >&2; exit 3")
    assert (result.ending, result.exit_code, result.tail) == ("exited", 3, "out\nerr\n")


@pytest.mark.parametrize(("last", "ending"), [("sleep 1", "exited"), ("sleep 600", "timeout")])
def test_nothing_outlives_a_job(box, tmp_path, last, ending):
    marker = uuid.uuid4().hex
    child = f"python3 -c 'import time; print(1, flush=True); time.sleep(600)' {marker}"
    result = run(box, tmp_path, f"{child} & setsid {child} & {last}", timeout=3)
    assert (result.ending, result.tail.count("1")) == (ending, 2)
    wait_for(lambda: not alive(marker), 10)


def test_one_process_cannot_take_too_much_memory(box, tmp_path):
    assert "MemoryError" in run(box, tmp_path, "python3 -c 'bytearray(10**9)'").tail


def test_nor_can_several_together(box, tmp_path):
    hog = "python3 -c 'import time; x = b\"x\" * 200_000_000; time.sleep(50)'"
    assert run(box, tmp_path, f"{hog} & {hog} & {hog} & wait").ending == "memory"


@pytest.mark.parametrize(
    "script", ["yes", "head -c 9000000 /dev/zero > big; sleep 50", "head -c 9000000 /dev/zero > big"]
)
def test_output_is_limited(box, tmp_path, script):
    assert run(box, tmp_path, script, metered=[tmp_path / "tmp"]).ending == "output"


def test_files_in_shared_memory_count_as_output(walls, tmp_path):
    assert run(walls, tmp_path, "head -c 9000000 /dev/zero > /dev/shm/big; sleep 50", 10).ending == "output"


def test_shared_memory_counts_as_memory_even_without_a_name(walls, tmp_path):
    script = "exec 3> /dev/shm/big; rm /dev/shm/big; head -c 500000000 /dev/zero >&3; sleep 50"
    assert run(walls, tmp_path, script, 10).ending == "memory"


def test_shared_memory_that_is_in_use_counts_once(walls, tmp_path):
    """As the workers of a data loader use it."""
    code = """import mmap, multiprocessing, tempfile, time
file, lock = tempfile.TemporaryFile(dir="/dev/shm"), multiprocessing.Lock()
file.truncate(250 * 10**6)
shared = mmap.mmap(file.fileno(), 0)
[shared.write(bytes(10**6)) for _ in range(250)]
time.sleep(0.5)"""
    assert run(walls, tmp_path, f"python3 -c '{code}'").ok


def test_no_other_mount_in_memory_can_be_written_to_or_made(walls, tmp_path):
    script = """awk '$3 == "tmpfs" {print $2}' /proc/mounts | while read -r d; do touch $d/made && echo $d; done
    unshare --user true && echo a namespace to mount in"""
    assert run(walls, tmp_path, f"exec 2> /dev/null; {script}").tail == "/dev/shm\n"


def test_processes_are_limited(box, tmp_path):
    assert run(box, tmp_path, "for _ in {1..100}; do sleep 50 & done; wait").ending == "processes"


def test_a_job_has_no_capabilities_and_cannot_gain_any(walls, tmp_path):
    status = dict(line.split(":\t", 1) for line in run(walls, tmp_path, "cat /proc/self/status").tail.splitlines())
    assert (int(status["CapEff"], 16), int(status["CapBnd"], 16), status["NoNewPrivs"]) == (0, 0, "1")


def test_no_gpu_shows_unless_asked_for(box, tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    assert run(box, tmp_path, 'echo "[${CUDA_VISIBLE_DEVICES-unset}]"').tail == "[]\n"


@pytest.mark.skipif(not hardware.gpus(), reason="this machine has no GPU")
def test_a_gpu_shows_when_asked_for(box, tmp_path):
    assert hardware.gpus()[0].uuid in run(box, tmp_path, "nvidia-smi -L", gpus=hardware.gpus()).tail


def test_a_job_can_be_stopped(box, tmp_path):
    stop = threading.Event()
    threading.Timer(0.2, stop.set).start()
    with pytest.raises(Stopped):
        run(box, tmp_path, "sleep 600", stop=stop)


def test_keys_in_the_environment_stay_outside(box, tmp_path, monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "hunter2")
    shown = run(box, tmp_path, "env", network=True).tail
    assert "HOME=" in shown and "hunter2" not in shown and "RELAY_" not in shown


def test_only_mounted_folders_show_and_only_writable_ones_change(walls, tmp_path):
    for name in ("secret", "in", "out"):
        (tmp_path / name).mkdir()
    mounts = [Mount(tmp_path / "in", "/in"), Mount(tmp_path / "out", "/out", writable=True)]
    script = f"for d in {tmp_path}/secret /in /out /usr /; do touch $d/made 2>/dev/null && echo $d; done; ls {tmp_path}"
    assert run(walls, tmp_path, script, mounts=mounts).tail.startswith("/out\nls: cannot access")
    assert [path.parent.name for path in tmp_path.rglob("made")] == ["out"]


def test_the_network_is_off_unless_asked_for(walls, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        script = f"echo > /dev/tcp/127.0.0.1/{server.getsockname()[1]}"
        assert not run(walls, tmp_path, script).ok
        assert run(walls, tmp_path, script, network=True).ok


def test_bubblewrap_is_fetched_where_the_machine_has_none(bubblewrap, tmp_path, monkeypatch):
    monkeypatch.setattr("shutil.which", lambda name: None)
    fetched = open_sandbox("auto", Settings(cache=tmp_path / "cache"))
    assert fetched.program.startswith(str(tmp_path))
    assert run(fetched, tmp_path, "echo $HOSTNAME").tail == "sandbox\n"
