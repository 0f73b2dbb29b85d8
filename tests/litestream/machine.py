"""A machine in a folder: Hookwell and Litestream, started and stopped as systemd would."""

import contextlib
import http.client
import json
import os
import re
import shlex
import signal
import socket
import subprocess
import sys
import textwrap
import time
from pathlib import Path

BINARY = os.environ["HOOKWELL_BINARY"]
HERE = Path(__file__).resolve().parent


def eventually(what, happened, seconds=60):
    deadline = time.monotonic() + seconds
    while not happened():
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.05)


class Machine:
    def __init__(self, folder):
        self.folder, self.data, self.running = folder, folder / "hookwell", {}
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        # Nothing else is passed on, so Litestream finds no proxy and no credentials but its own.
        self.environment = {
            "PATH": os.environ["PATH"],
            "HOME": str(folder),
            "AWS_EC2_METADATA_DISABLED": "true",
            "LITESTREAM_CONFIG": str(folder / "litestream.yml"),
        }
        serve = f"serve --listen 127.0.0.1:{self.port} --allow-network 127.0.0.1"
        self.units = {
            "s3": [sys.executable, "-B", HERE / "s3.py", folder, self.data],
            "hookwell": [BINARY, *serve.split(), "--data-dir", self.data],
            "litestream": [HERE.parents[1] / "packaging/replicate", self.data],
        }

    def start(self, unit):
        with (self.folder / f"{unit}.log").open("a") as log:
            self.running[unit] = subprocess.Popen(
                self.units[unit], env=self.environment, stdout=log, stderr=log
            )
        if unit == "s3":
            eventually("S3 is ready", lambda: "ready" in self.log(unit).splitlines())
        if unit == "hookwell":
            eventually("Hookwell is healthy", self.is_healthy)
            self.key = (self.data / "admin.key").read_text().strip()

    def stop(self, *units, how=signal.SIGKILL):
        processes = [self.running.pop(unit) for unit in units]
        for process in processes:
            process.send_signal(how)
        for process in processes:
            process.wait()

    def log(self, unit):
        return (self.folder / f"{unit}.log").read_text()

    def connect(self):
        return contextlib.closing(
            http.client.HTTPConnection("127.0.0.1", self.port, timeout=30)
        )

    def is_healthy(self):
        with contextlib.suppress(OSError), self.connect() as connection:
            connection.request("GET", "/healthz")
            return connection.getresponse().status == 200

    def call(self, method, path, body=None):
        headers = {
            "Authorization": f"Bearer {self.key}",
            "Content-Type": "application/json",
        }
        with self.connect() as connection:
            connection.request(
                method, f"/api/v1{path}", body and json.dumps(body), headers
            )
            reply = connection.getresponse()
            text = reply.read()
        if reply.status >= 300:
            raise http.client.HTTPException(f"{method} {path}: {reply.status} {text}")
        return json.loads(text or "null")

    def holds(self, text):
        """Whether any file of the data directory does."""
        for file in self.data.rglob("*"):
            with contextlib.suppress(FileNotFoundError, IsADirectoryError):
                if text.encode() in file.read_bytes():
                    return True
        return False

    def log_bytes(self):
        return (self.data / "hookwell.db-wal").stat().st_size

    def log_salt(self):
        """It changes each time that the write-ahead log starts over."""
        with (self.data / "hookwell.db-wal").open("rb") as log:
            return log.read(24)[16:]

    def follow_runbook(self, folder):
        """Runs the manual's commands as they stand, apart from those that need systemd or the user `hookwell`."""
        page = (HERE.parents[1] / "docs/lost-machine.md").read_text()
        (commands,) = re.findall(r"```sh\n(.*?)```", page, re.DOTALL)
        for line in textwrap.dedent(commands).strip().splitlines():
            words = [
                word.replace("/var/lib/hookwell", str(self.data))
                for word in shlex.split(line)
            ]
            match words:
                case ["sudo", "systemctl", "stop", "hookwell.*"]:
                    self.stop("hookwell", how=signal.SIGTERM)
                case ["sudo", "systemctl", "start", *units]:
                    for unit in units:
                        self.start(unit)
                case ["sudo", "chown", *_]:
                    pass
                case ["sudo", *command]:
                    self.run(command, folder)
                case _:
                    raise AssertionError(f"cannot follow: {line}")

    def run(self, command, folder):
        program = BINARY if command[0] == "hookwell" else command[0]
        subprocess.run(
            [program, *command[1:]],
            cwd=folder,
            env=self.environment,
            check=True,
            timeout=60,
        )
