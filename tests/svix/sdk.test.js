// Every operation that is served, through Svix's JavaScript SDK. `run` starts the server.

import assert from "node:assert/strict";
import { once } from "node:events";
import http from "node:http";
import { text } from "node:stream/consumers";
import test from "node:test";
import { setTimeout } from "node:timers/promises";

const { HOOKWELL_URL: serverUrl, HOOKWELL_KEY: key, SVIX_PACKAGE: sdk } = process.env;
const { messageInRaw, Svix, Webhook } = await import(sdk);
const [upsert, setHeaders, eventTypes] = sdk === "svix-1" ? ["update", "updateHeaders", "filterTypes"] : ["upsert", "setHeaders", "eventTypes"];
assert.match(serverUrl, /^http:\/\/127\.0\.0\.1:/);
const svix = new Svix(key, { serverUrl });
const since = new Date(Date.now() - 3_600_000);
const ids = (page) => page.data.map((one) => one.id);

async function eventually(read) {
  for (let tries = 0; !(await read()); tries++) {
    assert.ok(tries < 300, "it never happened");
    await setTimeout(50);
  }
}

/** An application whose uid is the test's name, and a receiver for its endpoint `main`. */
async function stage(t) {
  const [app, unread, answer] = [t.name, [], { status: 200 }];
  const server = http.createServer(async (request, response) => {
    unread.push({ headers: request.headers, body: await text(request) });
    response.writeHead(answer.status).end("answer");
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  const url = `http://127.0.0.1:${server.address().port}/`;
  return {
    app,
    url,
    answer,
    created: await svix.application.create({ name: "Acme", uid: app }),
    endpoint: (fields) => svix.endpoint.create(app, { url, uid: "main", ...fields }),
    send: (fields) => svix.message.create(app, { eventType: "a.b", payload: { n: 1 }, ...fields }),
    async verified() {
      await eventually(() => unread.length > 0);
      const { headers, body } = unread.shift();
      const own = Object.fromEntries(Object.entries(headers).filter(([name]) => name.startsWith("svix-")));
      new Webhook((await svix.endpoint.getSecret(app, "main")).key).verify(body, own);
      assert.throws(() => new Webhook("whsec_YW5vdGhlci1zaWduaW5nLXNlY3JldA==").verify(body, own));
      return { id: headers["svix-id"], headers, body };
    },
  };
}

test("applications", async (t) => {
  const [{ app, created }, apps] = [await stage(t), svix.application];
  await svix.health.get();
  assert.deepEqual(await apps.get(created.id), created);
  assert.deepEqual(await apps.getOrCreate({ name: "B", uid: app }), created);
  await assert.rejects(apps.create({ name: "B", uid: app }), (error) => error.code === 409 && error.body.code === "conflict");
  await assert.rejects(apps.create({ name: "" }), (error) => error.code === 422 && error.body.detail[0].loc[1] === "name");
  assert.equal((await apps[upsert](app, { name: "B", uid: app })).name, "B");
  assert.deepEqual((await apps.patch(app, { metadata: { a: "b" } })).metadata, { a: "b" });
  assert.deepEqual(ids(await apps.list({ limit: 1, order: "descending" })), [created.id]);
  const keyed = () => apps.create({ name: "C" }, { idempotencyKey: "once" });
  assert.deepEqual(await keyed(), await keyed());
  await apps.delete(app);
  await assert.rejects(apps.get(app), { code: 404 });
});

test("endpoints", async (t) => {
  const [{ app, url, endpoint, verified }, ends] = [await stage(t), svix.endpoint];
  const made = await endpoint({ [eventTypes]: ["a.b"], metadata: { k: "v" } });
  assert.deepEqual([await ends.get(app, "main"), ...(await ends.list(app)).data], [made, made]);
  assert.deepEqual((await ends.patch(app, "main", { description: "d" }))[eventTypes], ["a.b"]);
  assert.equal((await ends[upsert](app, "main", { url, uid: "main" }))[eventTypes], null);

  await ends[setHeaders](app, "main", { headers: { a: "1", b: "2", authorization: "3" } });
  await ends.patchHeaders(app, "main", { headers: { c: "4" }, deleteHeaders: ["a"] });
  assert.deepEqual(await ends.getHeaders(app, "main"), { headers: { b: "2", c: "4" }, sensitive: ["authorization"] });

  const secret = "whsec_bXktZmlyc3Qtc2lnbmluZy1zZWNyZXQh";
  await ends.rotateSecret(app, "main", { key: secret });
  assert.equal((await ends.getSecret(app, "main")).key, secret);
  const example = await ends.sendExample(app, "main", { eventType: "a.b" });
  const { id, headers } = await verified();
  assert.deepEqual([id, headers.authorization], [example.id, "3"]);
  await ends.delete(app, "main");
  await assert.rejects(ends.get(app, "main"), { code: 404 });
});

test("messages", async (t) => {
  const { app, endpoint, send, verified } = await stage(t);
  await endpoint({ channels: ["eu"] });
  await send({ channels: ["us"] });
  const sent = await send({ channels: ["eu"], eventId: "e1", tags: ["t"] });
  assert.equal((await verified()).id, sent.id);
  await assert.rejects(send({ eventId: "e1" }), { code: 409 });
  assert.deepEqual(ids(await svix.message.list(app, { tag: "t", eventTypes: ["a.b", "c"], after: since })), [sent.id]);
  assert.deepEqual((await svix.message.get(app, "e1", { withContent: true })).payload, { n: 1 });
  await svix.message.expungeContent(app, sent.id);
  assert.deepEqual((await svix.message.get(app, "e1", { withContent: true })).payload, { expired: true });

  const deliverAt = new Date(Date.now() + 1000);
  await send({ ...messageInRaw("a.b", '{ "n" : 1.50 }'), channels: ["eu"], deliverAt });
  assert.equal((await verified()).body, '{ "n" : 1.50 }');
  assert.ok(new Date() >= deliverAt);
  await assert.rejects(svix.message.expungeAllContents(app), { code: 501 });
});

test("attempts", async (t) => {
  const [{ app, created, answer, endpoint, send, verified }, attempts] = [await stage(t), svix.messageAttempt];
  const [missed, made] = [await send(), await endpoint()];
  const counted = (name, count) => eventually(async () => (await svix.endpoint.getStats(app, "main"))[name] === count);
  await svix.endpoint.replayMissing(app, "main", { since });
  assert.equal((await verified()).id, missed.id);
  await counted("success", 1);

  // Svix's API cannot shorten the retries.
  const headers = { "authorization": `Bearer ${key}`, "x-organisation-id": created.id };
  assert.ok((await fetch(`${serverUrl}/api/v1/webhooks/${made.id}`, { method: "PATCH", headers, body: '{"retrySchedule":[]}' })).ok);
  answer.status = 500;
  const sent = await send();
  await verified();
  await counted("fail", 1);
  const [failed] = (await attempts.listByMsg(app, sent.id)).data;
  assert.equal(failed.responseStatusCode, 500);
  assert.equal((await attempts.listAttemptedDestinations(app, sent.id)).data[0].statusText, "fail");
  assert.equal((await attempts.get(app, sent.id, failed.id)).response, "answer");
  await attempts.expungeContent(app, sent.id, failed.id);
  assert.equal((await attempts.get(app, sent.id, failed.id)).response, "EXPUNGED");

  answer.status = 200;
  await svix.endpoint.recover(app, "main", { since });
  assert.equal((await verified()).id, sent.id);
  await counted("success", 2);
  await attempts.resend(app, sent.id, "main");
  assert.equal((await verified()).id, sent.id);
  assert.deepEqual((await attempts.listByEndpoint(app, "main")).data.map((one) => one.status), [0, 0, 2, 0]);
  assert.deepEqual(ids(await attempts.listAttemptedMessages(app, "main")), [sent.id, missed.id]);
});

test("event types", async () => {
  const [types, schemas] = [svix.eventType, { 1: { type: "object" } }];
  const made = await types.create({ name: "a.b", description: "d", schemas });
  assert.deepEqual([await types.get("a.b"), made.schemas], [made, schemas]);
  assert.equal((await types.patch("a.b", { deprecated: true })).deprecated, true);
  await types[upsert]("c", { description: "e" });
  await types.delete("c");
  assert.equal((await types.get("c")).archived, true);
  const spec = { openapi: "3.1.0", webhooks: { "pet.new": { post: { description: "p" } } } };
  assert.equal((await types.importOpenapi({ spec, dryRun: true })).data.toModify[0].name, "pet.new");
  assert.deepEqual((await types.importOpenapi({ spec })).data.modified, ["pet.new"]);
  assert.deepEqual((await types.list()).data.map((one) => one.name), ["a.b", "pet.new"]);
});

test("portal", async () => {
  const link = () => svix.authentication.appPortalAccess("new", { application: { name: "New", uid: "new" }, capabilities: ["ViewBase"] });
  const logout = ({ token }) => new Svix(token, { serverUrl }).authentication.logout();
  const [first, second] = [await link(), await link()];
  assert.ok((await fetch(first.url)).ok);
  await logout(first);
  await assert.rejects(logout(first), { code: 401 });
  await svix.authentication.expireAll("new", {});
  await assert.rejects(logout(second), { code: 401 });
});
