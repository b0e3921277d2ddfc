"""A Docker engine of the tests' own, with base images that are made here, since none can be assumed to be pullable."""

import asyncio
import io
import os
import shutil
import ssl
import subprocess
import tarfile
import tempfile
from pathlib import Path

import docker
import rattler
from helpers import unavailable
from local import until

PATH = f"{os.environ['PATH']}:/usr/sbin:/sbin"
BASE, DATABASE = "relay-test-base", "relay-test-postgres"
PACKAGES = "python3,python3-venv,ca-certificates,gcc,g++,make,libc6-dev,git,nats-server,postgresql,wget"
# What compose asks of the official image.
POSTGRES = f"""FROM {BASE}
RUN install -d -o postgres -m 700 /var/lib/postgresql/data /run/postgresql \\
 && ln -s /usr/lib/postgresql/*/bin /opt/pg
USER postgres
ENV PATH=/opt/pg:$PATH PGDATA=/var/lib/postgresql/data
CMD [ -f $PGDATA/PG_VERSION ] || {{ initdb -N -E UTF8 -U $POSTGRES_USER --pwfile $POSTGRES_PASSWORD_FILE \\
 && echo "CREATE DATABASE $POSTGRES_USER" | postgres --single postgres \\
 && echo "host all all all scram-sha-256" >> $PGDATA/pg_hba.conf; }}; exec postgres -h 0.0.0.0
"""
CA = Path(ssl.get_default_verify_paths().cafile or "/etc/ssl/certs/ca-certificates.crt")


class Engine:
    def __init__(self, cache):
        if os.getuid() or not all(shutil.which(name, path=PATH) for name in ("dockerd", "mmdebstrap", "ip")):
            unavailable("a Docker engine of our own needs root, dockerd, mmdebstrap and ip")
        self.cache, self.folder = cache, Path(tempfile.mkdtemp(prefix="engine"))  # a socket's path must be short
        self.socket = self.folder / "docker.sock"
        self.env = {"DOCKER_HOST": f"unix://{self.socket}", "RELAY_DOCKER_IMAGE": BASE, "RELAY_DOCKER_NETWORK": "host"}
        self.env["RELAY_DOCKER_CA"] = str(cache / "extra-ca.crt")
        cache.mkdir(parents=True, exist_ok=True)
        shutil.copy(CA, cache / "extra-ca.crt")

    def start(self, isolated=False):
        """It leaves the machine's network as it is: it has no bridge, or a network namespace of its own."""
        folder = self.folder
        (folder / "daemon.json").write_text("{}")
        argv = ["dockerd", "--config-file", folder / "daemon.json", "--data-root", self.cache / "docker"]
        argv += ["--exec-root", folder / "exec", "--pidfile", folder / "pid", "-H", self.env["DOCKER_HOST"]]
        if isolated:
            argv = ["unshare", "-n", "sh", "-c", 'ip link set lo up && exec "$@"', "engine", *argv]
        else:
            argv += ["--bridge=none", "--iptables=false", "--ip6tables=false", "--ip-forward=false", "--ip-masq=false"]
        with (folder / "log").open("ab") as log:
            self.process = subprocess.Popen(argv, env=os.environ | {"PATH": PATH}, stdout=log, stderr=log)
        self.client = docker.DockerClient(self.env["DOCKER_HOST"], version="1.41", timeout=600)
        until(lambda: self.process.poll() is not None or self.client.ping())
        assert self.process.poll() is None, (folder / "log").read_text()

    def stop(self):
        self.process.terminate()
        self.process.wait()

    def make_base(self):
        if not self.client.images.list(BASE):
            tar = self.folder / "base.tar"
            sources = [*Path("/etc/apt").glob("sources.list"), *Path("/etc/apt/sources.list.d").glob("debian.*")]
            argv = ["mmdebstrap", "--variant=apt", f"--include={PACKAGES}", "--dpkgopt=path-exclude=/usr/share/doc/*"]
            subprocess.run([*argv, "bookworm", tar, *sources[-1:]], check=True, capture_output=True)
            self.client.api.import_image_from_file(str(tar), BASE)
            tar.unlink()

    def build(self, tag, dockerfile, **files):
        with tarfile.open(fileobj=(context := io.BytesIO()), mode="w") as tar:
            for name, content in ({"Dockerfile": dockerfile.encode()} | files).items():
                (info := tarfile.TarInfo(name)).size = len(content)
                tar.addfile(info, io.BytesIO(content))
        self.client.images.build(
            fileobj=io.BytesIO(context.getvalue()), custom_context=True, tag=tag, network_mode="host", rm=True
        )

    def containers(self):
        return self.client.api.containers(all=True, filters={"label": "org.reprorelay=job"})

    def compose(self):
        """From conda-forge: Debian 12 has only the first version."""

        async def fetch():
            records = await rattler.solve(
                ["conda-forge"], ["docker-compose"], virtual_packages=rattler.VirtualPackage.detect()
            )
            await rattler.install(
                records, self.cache / "compose", cache_dir=self.folder / "packages", show_progress=False
            )

        if not (program := self.cache / "compose/bin/docker-compose").exists():
            asyncio.run(fetch())
        return program
