"""Becomes an S3 server on loopback. Takes a folder to work in, and Hookwell's data directory.

It writes litestream.yml in the folder, from the shipped example, and prints "ready" once the bucket exists.
"""

import contextlib
import json
import os
import socket
import sys
import time
import urllib.request
from pathlib import Path

EXAMPLE = Path(__file__).resolve().parents[2] / "packaging/litestream.yml"
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))
BUCKET, KEY_ID, SECRET = "replicas", "trial", "trial-secret"


def free_ports():
    """By the names of SeaweedFS's flags."""
    names = [
        f"{part}.{port}"
        for part in ("master", "volume", "filer", "s3")
        for port in ("port", "port.grpc")
    ]
    with contextlib.ExitStack() as stack:
        return {
            name: stack.enter_context(
                socket.create_server(("127.0.0.1", 0))
            ).getsockname()[1]
            for name in names
        }


def configure_litestream(folder, data_dir, port):
    text = EXAMPLE.read_text()
    for example, value in {
        "/var/lib/hookwell": data_dir,
        "YOUR_BUCKET": BUCKET,
        "YOUR_KEY_ID": KEY_ID,
        "YOUR_SECRET_KEY": SECRET,
        "# endpoint: https://s3.example.com": f"endpoint: http://127.0.0.1:{port}",
    }.items():
        assert example in text, example
        text = text.replace(example, value)
    (folder / "litestream.yml").write_text(text)


def make_bucket(ports):
    """Storing a file makes its folder, which is a bucket, and shows that there is a volume to write to."""
    store = urllib.request.Request(
        f"http://127.0.0.1:{ports['filer.port']}/buckets/{BUCKET}/probe",
        b"probe",
        method="PUT",
    )
    deadline = time.monotonic() + 60
    while True:
        try:
            socket.create_connection(("127.0.0.1", ports["s3.port"])).close()
            return DIRECT.open(store, timeout=30).close()
        except OSError:
            assert time.monotonic() < deadline, "SeaweedFS did not start"
            time.sleep(0.1)


def remove_sockets_after(server, ports):
    """A killed SeaweedFS leaves them behind."""
    while os.getppid() == server:
        time.sleep(0.2)
    for name, port in ports.items():
        Path(f"/tmp/seaweedfs-{name.split('.')[0]}-grpc-{port}.sock").unlink(
            missing_ok=True
        )


def main(folder, data_dir):
    ports = free_ports()
    configure_litestream(folder, data_dir, ports["s3.port"])
    identity = {
        "name": "trial",
        "credentials": [{"accessKey": KEY_ID, "secretKey": SECRET}],
        "actions": ["Admin", "Read", "Write", "List"],
    }
    (folder / "s3").mkdir()
    os.chdir(folder / "s3")
    Path("identities.json").write_text(json.dumps({"identities": [identity]}))
    server = os.getpid()
    if os.fork() == 0:
        make_bucket(ports)
        print("ready", flush=True)
        return remove_sockets_after(server, ports)
    flags = {
        **ports,
        "dir": ".",
        "ip": "127.0.0.1",
        "ip.bind": "127.0.0.1",
        "master.peers": "none",
        "master.telemetry": "false",
        "master.volumeSizeLimitMB": 1024,
        "volume.max": 32,
        "filer.localSocket": "filer.sock",
        "s3": "true",
        "s3.config": "identities.json",
        "s3.ip.bind": "127.0.0.1",
        "s3.localSocket": "s3.sock",
        "s3.port.iceberg": 0,
    }
    os.execvp(
        "weed",
        [
            "weed",
            "-logtostderr",
            "server",
            *(f"-{name}={value}" for name, value in flags.items()),
        ],
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), sys.argv[2])
