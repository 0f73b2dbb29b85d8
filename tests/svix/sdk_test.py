"""Every operation that is served, through Svix's Python SDK. `run` starts the server."""

import json
import os
import queue
import threading
import time
import unittest
import urllib.request
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from svix import Svix, SvixOptions, Webhook, WebhookVerificationError, api, models
from svix.exceptions import HttpError, HTTPValidationError

URL, KEY = os.environ["HOOKWELL_URL"], os.environ["HOOKWELL_KEY"]
assert URL.startswith("http://127.0.0.1:"), URL
svix = Svix(KEY, SvixOptions(server_url=URL))
AN_HOUR_AGO = datetime.now(UTC) - timedelta(hours=1)


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        self.send_response(self.server.status)
        self.send_header("content-length", "6")
        self.end_headers()
        self.wfile.write(b"answer")
        self.server.requests.put((body, dict(self.headers.items())))

    def log_message(self, *_):
        pass


def eventually(read):
    for _ in range(300):
        if found := read():
            return found
        time.sleep(0.05)
    raise AssertionError("it never happened")


class Operations(unittest.TestCase):
    def setUp(self):
        self.receiver = ThreadingHTTPServer(("127.0.0.1", 0), Receiver)
        self.receiver.status, self.receiver.requests = 200, queue.Queue()
        threading.Thread(target=self.receiver.serve_forever, daemon=True).start()
        self.addCleanup(self.receiver.server_close)
        self.addCleanup(self.receiver.shutdown)
        self.url = f"http://127.0.0.1:{self.receiver.server_port}/"
        self.app = self._testMethodName
        self.created = svix.application.create(
            models.ApplicationIn(name="Acme", uid=self.app)
        )

    def endpoint(self, **fields):
        given = models.EndpointIn(url=self.url, uid="main", **fields)
        return svix.endpoint.create(self.app, given)

    def send(self, **fields):
        given = models.MessageIn(event_type="a.b", payload={"n": 1}, **fields)
        return svix.message.create(self.app, given)

    def verified(self):
        body, headers = self.receiver.requests.get(timeout=15)
        own = {name: value for name, value in headers.items() if "svix-" in name}
        Webhook(svix.endpoint.get_secret(self.app, "main").key).verify(body, own)
        with self.assertRaises(WebhookVerificationError):
            Webhook("whsec_YW5vdGhlci1zaWduaW5nLXNlY3JldA==").verify(body, own)
        return body, headers

    def refused(self, status, call, *arguments):
        with self.assertRaises((HttpError, HTTPValidationError)) as caught:
            call(*arguments)
        self.assertEqual(caught.exception.status_code, status)
        return caught.exception

    def test_applications(self):
        apps, again = svix.application, models.ApplicationIn(name="B", uid=self.app)
        svix.health.get()
        self.assertEqual(apps.get(self.created.id), self.created)
        self.assertEqual(apps.get_or_create(again), self.created)
        self.assertEqual(self.refused(409, apps.create, again).code, "conflict")
        wrong = self.refused(422, apps.create, models.ApplicationIn(name=""))
        self.assertEqual(wrong.detail[0].loc, ["body", "name"])
        self.assertEqual(apps.upsert(self.app, again).name, "B")
        patched = apps.patch(self.app, models.ApplicationPatch(metadata={"a": "b"}))
        self.assertEqual((patched.name, patched.metadata), ("B", {"a": "b"}))
        newest = api.ApplicationListOptions(limit=1, order=models.Ordering.DESCENDING)
        self.assertEqual(apps.list(newest).data, [patched])
        keyed = api.ApplicationCreateOptions(idempotency_key="once")
        twice = [apps.create(models.ApplicationIn(name="C"), keyed) for _ in "12"]
        self.assertEqual(*twice)
        apps.delete(self.app)
        self.refused(404, apps.get, self.app)

    def test_endpoints(self):
        ends, at = svix.endpoint, (self.app, "main")
        made = self.endpoint(event_types=["a.b"], metadata={"k": "v"})
        self.assertEqual([ends.get(*at), *ends.list(self.app).data], [made, made])
        patched = ends.patch(*at, models.EndpointPatch(description="d"))
        self.assertEqual((patched.description, patched.event_types), ("d", ["a.b"]))
        whole = models.EndpointUpsertIn(url=self.url, uid="main")
        self.assertIsNone(ends.upsert(*at, whole).event_types)

        headers = {"a": "1", "b": "2", "authorization": "3"}
        ends.set_headers(*at, models.EndpointHeadersIn(headers=headers))
        change = models.EndpointHeadersPatchIn(headers={"c": "4"}, delete_headers=["a"])
        ends.patch_headers(*at, change)
        shown = ends.get_headers(*at)
        self.assertEqual(shown.headers, {"b": "2", "c": "4"})
        self.assertEqual(shown.sensitive, ["authorization"])

        old = ends.get_secret(*at)
        new = ends.rotate_secret(*at, models.EndpointSecretRotateIn())
        self.assertNotEqual(old, new)
        example = models.EventExampleIn(event_type="a.b", payload={"n": 2})
        sent = ends.send_example(*at, example)
        body, headers = self.verified()
        Webhook(old.key).verify(body, headers)
        self.assertEqual((json.loads(body), headers["svix-id"]), ({"n": 2}, sent.id))
        self.assertEqual(headers["authorization"], "3")
        ends.delete(*at)
        self.refused(404, ends.get, *at)

    def test_messages(self):
        self.endpoint(channels=["eu"])
        self.send(channels=["us"])
        sent = self.send(channels=["eu"], event_id="e1", tags=["t"])
        self.assertEqual(self.verified()[1]["svix-id"], sent.id)
        self.refused(409, lambda: self.send(event_id="e1"))
        tagged = api.MessageListOptions(tag="t", event_types=["a.b", "c"])
        self.assertEqual(svix.message.list(self.app, tagged).data, [sent])
        whole = api.MessageGetOptions(with_content=True)
        self.assertEqual(svix.message.get(self.app, "e1", whole).payload, {"n": 1})
        svix.message.expunge_content(self.app, sent.id)
        expired = svix.message.get(self.app, "e1", whole)
        self.assertEqual(expired.payload, {"expired": True})

        soon = datetime.now(UTC) + timedelta(seconds=1)
        self.send(channels=["eu"], deliver_at=soon)
        self.verified()
        self.assertGreater(datetime.now(UTC), soon - timedelta(seconds=0.01))
        self.refused(501, svix.message.expunge_all_contents, self.app)

    def test_attempts(self):
        attempts, at = svix.message_attempt, (self.app, "main")
        missed, made = self.send(), self.endpoint()
        svix.endpoint.replay_missing(*at, models.ReplayIn(since=AN_HOUR_AGO))
        self.assertEqual(self.verified()[1]["svix-id"], missed.id)
        eventually(lambda: svix.endpoint.get_stats(*at).success == 1)

        # Svix's API cannot shorten the retries.
        headers = {"authorization": f"Bearer {KEY}"}
        headers["x-organisation-id"] = self.created.id
        address, body = f"{URL}/api/v1/webhooks/{made.id}", b'{"retrySchedule": []}'
        request = urllib.request.Request(address, body, headers, method="PATCH")
        urllib.request.urlopen(request).close()
        self.receiver.status = 500
        sent = self.send()
        self.verified()
        eventually(lambda: svix.endpoint.get_stats(*at).fail == 1)
        [failed] = attempts.list_by_msg(self.app, sent.id).data
        self.assertEqual(failed.response_status_code, 500)
        [standing] = attempts.list_attempted_destinations(self.app, sent.id).data
        self.assertEqual(standing.status, models.MessageStatus.FAIL)
        one = (self.app, sent.id, failed.id)
        self.assertEqual(attempts.get(*one).response, "answer")
        attempts.expunge_content(*one)
        self.assertEqual(attempts.get(*one).response, "EXPUNGED")

        self.receiver.status = 200
        svix.endpoint.recover(*at, models.RecoverIn(since=AN_HOUR_AGO))
        self.assertEqual(self.verified()[1]["svix-id"], sent.id)
        eventually(lambda: svix.endpoint.get_stats(*at).success == 2)
        attempts.resend(self.app, sent.id, "main")
        self.assertEqual(self.verified()[1]["svix-id"], sent.id)
        made = attempts.list_by_endpoint(*at).data
        self.assertEqual([one.status for one in made], [0, 0, 2, 0])
        messages = attempts.list_attempted_messages(*at).data
        self.assertEqual([one.id for one in messages], [sent.id, missed.id])

    def test_event_types(self):
        types, schemas = svix.event_type, {"1": {"type": "object"}}
        made = types.create(
            models.EventTypeIn(name="a.b", description="d", schemas=schemas)
        )
        self.assertEqual((types.get("a.b"), made.schemas), (made, schemas))
        patched = types.patch("a.b", models.EventTypePatch(deprecated=True))
        self.assertEqual((patched.deprecated, patched.description), (True, "d"))
        types.upsert("c", models.EventTypeUpsertIn(description="e"))
        types.delete("c")
        self.assertTrue(types.get("c").archived)
        spec = (
            "openapi: 3.1.0\nwebhooks:\n  pet.new:\n    post:\n      description: p\n"
        )
        whole = models.EventTypeImportOpenApiIn(spec_raw=spec, replace_all=True)
        self.assertEqual(types.import_openapi(whole).data.modified, ["pet.new"])
        self.assertEqual([one.name for one in types.list().data], ["pet.new"])

    def test_portal(self):
        auth, wanted = svix.authentication, models.AppPortalAccessIn(read_only=True)
        first, second = [auth.app_portal_access(self.app, wanted) for _ in "12"]
        urllib.request.urlopen(first.url).close()
        visitor = Svix(first.token, SvixOptions(server_url=URL)).authentication
        visitor.logout()
        self.refused(401, visitor.logout)
        auth.expire_all(self.app, models.ApplicationTokenExpireIn())
        visitor = Svix(second.token, SvixOptions(server_url=URL)).authentication
        self.refused(401, visitor.logout)


unittest.main()
