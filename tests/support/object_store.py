"""SeaweedFS, as an S3 server on loopback."""

import json
import socket
import subprocess
from contextlib import ExitStack, contextmanager

import pytest

from tests.support.servers import eventually

KEY, SECRET = "test-key", "test-secret"
_PORTS = [f"-{x}.port{y}" for x in ("master", "volume", "filer", "s3") for y in ("", ".grpc")]


@contextmanager
def object_store(folder):
    """Gives a file system, and the variables by which a server finds it."""
    s3fs = pytest.importorskip("s3fs")
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in _PORTS]
        ports = {flag: x.getsockname()[1] for flag, x in zip(_PORTS, sockets, strict=True)}
    credentials = [{"accessKey": KEY, "secretKey": SECRET}]
    identity = {"name": "test", "credentials": credentials, "actions": ["Admin"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    command = [
        *("weed", "server", "-s3", f"-dir={folder}", f"-s3.config={folder}/s3.json"),
        *("-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.volumeSizeLimitMB=16"),
        *("-master.telemetry=false", "-s3.port.iceberg=0", "-volume.minFreeSpace=0"),
        *(f"{flag}={port}" for flag, port in ports.items()),
    ]
    url = f"http://127.0.0.1:{ports['-s3.port']}"

    def is_listening():
        assert process.poll() is None, (folder / "log").read_text()
        with socket.socket() as probe:
            return not probe.connect_ex(("127.0.0.1", ports["-s3.port"]))

    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(command, cwd=folder, stdout=log, stderr=log) as process,
    ):
        try:
            eventually(is_listening, 90)
            system = s3fs.S3FileSystem(key=KEY, secret=SECRET, endpoint_url=url)
            yield (
                system,
                {
                    "AWS_ENDPOINT_URL": url,
                    "AWS_ACCESS_KEY_ID": KEY,
                    "AWS_SECRET_ACCESS_KEY": SECRET,
                    "AWS_EC2_METADATA_DISABLED": "true",
                },
            )
        finally:
            process.kill()
