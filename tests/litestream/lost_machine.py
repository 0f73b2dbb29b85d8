"""Replicates under load through restarts and an outage of S3, loses the machine, and follows the runbook."""

import base64
import hmac
import http.client
import http.server
import json
import secrets
import shutil
import signal
import tempfile
import threading
import time
import unittest
from pathlib import Path

from machine import Machine, eventually

PUBLISHERS, EVENTS_A_SECOND = 4, 400
MOST_LOG_BYTES = 128 << 20


class Receiver(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        length = int(self.headers["Content-Length"])
        body = self.rfile.read(length)
        # A kill can cut a request short.
        if len(body) == length:
            self.server.requests.append((self.headers, body))
        self.send_response_only(204)
        self.end_headers()


class Load:
    """Publishes until it is stopped, and notes each event that was acknowledged, with the time."""

    def __init__(self, machine, event_bytes):
        self.machine, self.acknowledged, self.stopping = machine, [], threading.Event()
        self.event_bytes = event_bytes
        self.threads = [
            threading.Thread(target=self.publish) for _ in range(PUBLISHERS)
        ]
        for thread in self.threads:
            thread.start()

    def publish(self):
        while not self.stopping.wait(PUBLISHERS / EVENTS_A_SECOND):
            noise = secrets.token_hex(self.event_bytes // 2)
            event = {"type": "order.paid", "data": {"noise": noise}}
            try:
                self.acknowledged.append(
                    (self.machine.call("POST", "/events", event), time.monotonic())
                )
            except (OSError, http.client.HTTPException):
                continue

    def stop(self):
        self.stopping.set()
        for thread in self.threads:
            thread.join()


class LostMachine(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.machine = machine = Machine(self.folder)
        self.addCleanup(self.print_logs)
        self.addCleanup(lambda: machine.stop(*machine.running))
        for unit in ("s3", "hookwell", "litestream"):
            machine.start(unit)
        self.safe = self.folder / "safe"
        self.safe.mkdir()
        shutil.copy(machine.data / "master.key", self.safe)

    def subscribe(self):
        self.receiver = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Receiver)
        self.receiver.requests, self.receiver.handle_error = [], lambda *_: None
        threading.Thread(target=self.receiver.serve_forever, daemon=True).start()
        self.addCleanup(self.receiver.server_close)
        self.addCleanup(self.receiver.shutdown)
        settings = {
            "name": "Trial",
            "targetUrl": f"http://127.0.0.1:{self.receiver.server_port}/",
            "eventTypes": ["*"],
        }
        self.secret = self.machine.call("POST", "/webhooks", settings)["secret"]

    def print_logs(self):
        for unit in ("hookwell", "litestream"):
            lines = self.machine.log(unit).splitlines()
            print(
                unit,
                *[line for line in lines if "INFO request" not in line][-20:],
                sep="\n  ",
            )

    def load(self, event_bytes=4000):
        load = Load(self.machine, event_bytes)
        self.addCleanup(load.stop)
        return load

    def wait_for_the_log_to_start_over(self):
        salt = self.machine.log_salt()
        eventually("the log starts over", lambda: self.machine.log_salt() != salt)
        self.assertLess(self.machine.log_bytes(), MOST_LOG_BYTES)

    def stored(self):
        events, after = {}, 0
        while page := self.machine.call("GET", f"/events?after={after}&limit=250")[
            "data"
        ]:
            events |= {event["id"]: event["sequence"] for event in page}
            after = page[-1]["sequence"]
        return events

    def assert_signed(self, headers, body):
        key = base64.b64decode(self.secret.removeprefix("whsec_"))
        signed = (
            f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode() + body
        )
        self.assertIn(
            "v1," + base64.b64encode(hmac.digest(key, signed, "sha256")).decode(),
            headers["webhook-signature"].split(),
        )

    def erase_an_event(self):
        """Gives its data, once Litestream's files hold it too."""
        machine, data = self.machine, secrets.token_urlsafe(12)
        event = machine.call(
            "POST", "/events", {"type": "person.added", "data": {"name": data}}
        )
        files = machine.data / ".hookwell.db-litestream"
        eventually(
            "Litestream has read it",
            lambda: any(
                data.encode() in file.read_bytes() for file in files.rglob("*.ltx")
            ),
        )
        machine.call("DELETE", f"/events/{event['id']}/data")
        return data

    def survive_trouble(self):
        machine = self.machine
        erased, erased_at = self.erase_an_event(), time.monotonic()
        self.wait_for_the_log_to_start_over()

        machine.running["s3"].send_signal(signal.SIGSTOP)
        self.wait_for_the_log_to_start_over()
        machine.running["s3"].send_signal(signal.SIGCONT)

        machine.run(
            ["hookwell", "backup", "backup", "--data-dir", machine.data], self.folder
        )
        machine.stop("hookwell")
        machine.start("hookwell")
        self.wait_for_the_log_to_start_over()

        machine.stop("litestream", how=signal.SIGTERM)
        self.wait_for_the_log_to_start_over()
        machine.start("litestream")
        self.wait_for_the_log_to_start_over()
        eventually(
            "the erased data is in no file",
            lambda: time.sleep(1) or not machine.holds(erased),
            erased_at + 60 - time.monotonic(),
        )

    def test_service_is_back_within_a_minute_and_lacks_two_seconds_at_most(self):
        machine = self.machine
        self.subscribe()
        before = self.load()
        self.survive_trouble()

        lost_at = time.monotonic()
        machine.stop("hookwell", "litestream")
        before.stop()
        shutil.rmtree(machine.data)
        # The package starts an empty server on the new machine.
        machine.start("hookwell")
        machine.follow_runbook(self.safe)
        restored, after = self.stored(), self.load()
        eventually("an event is accepted", lambda: after.acknowledged)
        first = after.acknowledged[0][0]["id"].encode()
        eventually(
            "it is delivered",
            lambda: any(first in body for _, body in self.receiver.requests[-500:]),
        )
        away = time.monotonic() - lost_at

        lost = [at for event, at in before.acknowledged if event["id"] not in restored]
        lag = lost_at - min(lost, default=lost_at)
        print(
            f"{len(before.acknowledged)} events; back after {away:.1f} s, lacking {len(lost)} from the last {lag:.2f} s"
        )
        self.assertLess(away, 60)
        self.assertLess(lag, 2)
        self.assertLess(
            max(restored.values()), 1_000_000, "a restart made the sequence jump"
        )

        self.wait_for_the_log_to_start_over()
        after.stop()
        for headers, body in list(self.receiver.requests):
            self.assert_signed(headers, body)
        events = [event for event, _ in before.acknowledged + after.acknowledged]
        delivered = [json.loads(body) for _, body in self.receiver.requests]
        issued = {(event["id"], event["sequence"]) for event in events + delivered}
        self.assertEqual(len({event["id"] for event in events}), len(events))
        self.assertEqual(len(dict(issued)), len(issued))
        self.assertEqual(len({sequence for _, sequence in issued}), len(issued))
        self.assertLess(max(sequence for _, sequence in issued), 2**31)

        # The new machine is replicated in its turn.
        self.assert_replica_has(
            {event["id"] for event, _ in after.acknowledged} | restored.keys()
        )

    def test_the_log_is_freed_when_s3_hangs_just_as_litestream_starts(self):
        machine, s3 = self.machine, self.machine.running["s3"]
        eventually("Litestream has begun", lambda: any(machine.data.rglob("*.ltx")))
        machine.stop("litestream", how=signal.SIGTERM)
        machine.start("litestream")
        litestream = machine.running["litestream"]
        name = Path(f"/proc/{litestream.pid}/comm")
        # The script has listed the bucket, and Litestream will in a second.
        eventually("Litestream runs", lambda: name.read_text() == "litestream\n")
        s3.send_signal(signal.SIGSTOP)
        load = self.load(event_bytes=100_000)
        eventually("the log is long", lambda: machine.log_bytes() > MOST_LOG_BYTES, 180)
        eventually("Litestream is stopped", lambda: litestream.poll() is not None)

        machine.start("litestream")
        eventually("the log is short", lambda: machine.log_bytes() < MOST_LOG_BYTES)
        self.wait_for_the_log_to_start_over()
        load.stop()

        earlier = set(machine.data.rglob("*.ltx"))
        s3.send_signal(signal.SIGCONT)
        eventually(
            "Litestream reads again", lambda: set(machine.data.rglob("*.ltx")) - earlier
        )
        self.assert_replica_has({event["id"] for event, _ in load.acknowledged})

    def assert_replica_has(self, event_ids):
        machine = self.machine
        machine.stop("litestream", how=signal.SIGTERM)
        machine.run(
            ["litestream", "restore", "-o", "again.db", machine.data / "hookwell.db"],
            self.safe,
        )
        machine.stop("hookwell")
        shutil.rmtree(machine.data)
        machine.run(
            ["hookwell", "restore", "again.db", "--data-dir", machine.data], self.safe
        )
        machine.start("hookwell")
        self.assertLessEqual(event_ids, self.stored().keys())


if __name__ == "__main__":
    unittest.main()
