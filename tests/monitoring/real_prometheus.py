"""The metrics, alert rules and dashboard, in a real Prometheus. Takes the binary's path."""

import json
import math
import re
import socket
import subprocess
import sys
import tempfile
import time
import unittest
import urllib.parse
import urllib.request
from pathlib import Path

BINARY = sys.argv.pop(1)
PACKAGING = Path(__file__).resolve().parents[2] / "packaging"
DASHBOARD, RULES = (
    PACKAGING / "grafana-dashboard.json",
    PACKAGING / "prometheus-alerts.yml",
)
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def bound_socket():
    bound = socket.socket()
    bound.bind(("127.0.0.1", 0))
    return bound


class Monitoring(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        serve = "serve --listen 127.0.0.1:0 --allow-network 127.0.0.1 --data-dir data"
        cls.origin = cls.start(BINARY, *serve.split()).stdout.readline().split()[-1]
        refusing = cls.enterClassContext(bound_socket())
        target = f"http://127.0.0.1:{refusing.getsockname()[1]}/"
        hook = {"name": "Down", "targetUrl": target, "eventTypes": ["*"]}
        cls.call("/api/v1/webhooks", hook | {"holdWhenDown": False})

        job = {
            "job_name": "hookwell",
            "authorization": {"credentials_file": "data/admin.key"},
            "static_configs": [{"targets": [cls.origin.removeprefix("http://")]}],
        }
        settings = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [str(RULES)],
            "scrape_configs": [job],
        }
        (cls.folder / "prometheus.yml").write_text(json.dumps(settings))
        with bound_socket() as free:
            cls.prometheus = f"127.0.0.1:{free.getsockname()[1]}"
        cls.start(
            "prometheus",
            "--config.file=prometheus.yml",
            "--storage.tsdb.path=series",
            f"--web.listen-address={cls.prometheus}",
        )
        cls.publish_until_there_are_rates()

    @classmethod
    def start(cls, *command):
        process = subprocess.Popen(
            command,
            cwd=cls.folder,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
        )
        cls.enterClassContext(process)
        cls.addClassCleanup(process.kill)
        return process

    @classmethod
    def call(cls, path, body=None):
        key = (cls.folder / "data/admin.key").read_text().strip()
        data, headers = body and json.dumps(body), {"Authorization": f"Bearer {key}"}
        request = urllib.request.Request(
            cls.origin + path, data and data.encode(), headers
        )
        with DIRECT.open(request, timeout=30) as reply:
            return reply.read().decode()

    @classmethod
    def ask(cls, path, **query):
        url = f"http://{cls.prometheus}/api/v1/{path}?{urllib.parse.urlencode(query)}"
        with DIRECT.open(url, timeout=30) as reply:
            return json.load(reply)["data"]

    @classmethod
    def publish_until_there_are_rates(cls):
        query = "rate(hookwell_attempts_failed_total[1m]) > 0"
        for _ in range(600):
            cls.call("/api/v1/events", {"type": "a", "data": {}})
            time.sleep(0.1)
            try:
                if cls.ask("query", query=query)["result"]:
                    return
            except OSError:
                pass  # Prometheus is still starting.
        raise AssertionError("Prometheus has scraped no failures")

    def test_promtool_finds_no_fault(self):
        page = self.call("/metrics").encode()
        subprocess.run(["promtool", "check", "metrics"], input=page, check=True)
        subprocess.run(["promtool", "check", "rules", RULES], check=True)

    def test_each_metric_that_is_named_exists(self):
        named = re.findall(r"hookwell_\w+", DASHBOARD.read_text() + RULES.read_text())
        self.assertLessEqual(set(named), set(self.ask("label/__name__/values")))

    def test_each_query_of_the_dashboard_gives_numbers(self):
        for panel in json.loads(DASHBOARD.read_text())["panels"]:
            for target in panel["targets"]:
                query = target["expr"].replace("$__rate_interval", "1m")
                series = self.ask("query", query=query.replace("$instance", ".+"))
                values = [float(one["value"][1]) for one in series["result"]]
                self.assertTrue(values and all(map(math.isfinite, values)), query)


unittest.main()
