import assert from "node:assert/strict";
import { generateKeyPairSync } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { test } from "node:test";
import { inspect } from "node:util";
import { Client, Denied, guard, InvalidInput, Unavailable, Unrecorded } from "narrowgate";
import { behind, desk, gate, key, reviewer, url } from "./support.mjs";

const never = () => assert.fail("it ran");
const refund = (who, amount, order_id = 900) => ({ ...who, action: "refund", args: { order_id, amount } });

test("a question with no function throws at once, so no `if` gets a promise or a decision", async () => {
  const call = refund(await desk(), 9000);
  for (const name of ["check", "authorize", "checkpoint", "related", "introspect"]) {
    for (const second of [undefined, {}, true]) {
      assert.throws(() => gate[name](call, second) && never(), /returns no answer to test/);
    }
  }
});

test("the function runs on an allow alone, awaited or not", async () => {
  const who = await desk();
  assert.equal(await gate.check(refund(who, 40), ({ outcome }) => outcome), "allow");
  const forgotten = gate.authorize(refund(who, 9000), never);
  await assert.rejects(forgotten, { name: "Denied", reason: "no_grant" });
  await assert.rejects(gate.check(refund(who, 400), never), { name: "ApprovalRequired" });
  await assert.rejects(gate.authorize(refund(who, 400), never), { approval_id: /^apr-/ });
  const output = { ...who, name: "output", action: "look", facts: { output: '"level": "secret"' } };
  await assert.rejects(gate.checkpoint(output, never), Denied);
  await assert.rejects(gate.introspect({ token: "none" }, never), { reason: "invalid_token" });
});

test("constraints must be named to be passed", async () => {
  const call = { ...(await desk()), action: "search" };
  await assert.rejects(gate.check(call, never), { reason: "constraint_unsupported" });
  await assert.rejects(gate.authorize(call, never), { reason: "constraint_unsupported" });
  const most = await gate.authorize(call, ({ constraints }) => constraints[0].value, {
    applies: ["max_results"],
  });
  assert.equal(most, 2);
});

test("a runtime's calls", async () => {
  const who = await desk({ budget: { refunded: 500 } });
  const { task } = who;
  const child = await gate.delegate({ task, by: "agent:desk", to: "agent:billing", scope: "echo" });
  assert.deepEqual(await gate.tools({ subject: "agent:billing", task: child.id }), ["echo"]);
  const wider = { task: child.id, by: "agent:billing", to: "agent:reader", scope: "refund" };
  await assert.rejects(gate.delegate(wider), { name: "Refused", reason: "widens_scope" });
  await assert.rejects(gate.startTask({ scopes: "*" }), InvalidInput);
  const resources = ["order:900", "order:901"];
  const filter = { ...who, action: "refund", resources, args: { amount: 1 } };
  assert.deepEqual(await gate.filter(filter), ["order:900"]);
  const token = await gate.issueToken({ task });
  assert.equal(await gate.introspect({ token }, (claims) => claims.task), task);

  assert.equal((await gate.jwks()).keys[0].crv, "Ed25519");
  assert.equal((await gate.bundles()).length, 1);
  const holder = generateKeyPairSync("ed25519").publicKey.export({ format: "jwk" });
  assert.match(await gate.issueWarrant({ task: child.id, audience: "billing-api", holder }), /^eyJ/);

  const { approval_id } = await gate.authorize(refund(who, 400), never).catch((error) => error);
  await gate.wait({ approval_id, timeout: 0 });
  assert.ok((await gate.approvals()).some(({ id }) => id === approval_id));
  await Promise.all([gate.wait({ approval_id }), reviewer.resolve({ approval_id, decision: "approved" })]);
  assert.equal((await gate.approval({ approval_id })).state, "approved");
  const decision_id = await gate.authorize(refund(who, 400), ({ id }) => id);
  await gate.complete({ decision_id, status: "unknown" });
  await gate.reconcile({ decision_id, status: "succeeded" });
  await assert.rejects(gate.authorize(refund(who, 200), never), { reason: "budget_exceeded" });
  assert.match(JSON.stringify(await gate.explain({ decision_id })), /user:mia/);

  assert.deepEqual((await gate.vouch({ task, labels: "untrusted" })).labels, ["untrusted"]);
  assert.ok((await gate.tasks({ agent: "agent:billing" })).some(({ id }) => id === child.id));
  assert.equal(await gate.closeTask({ task }), undefined);
  assert.equal((await gate.task({ task: child.id })).state, "closed");
});

test("numbers stay exact both ways", async () => {
  const args = { big: 2n ** 200n + 1n, edge: -9007199254740993n, tenth: 0.1, far: 1e23, safe: 2 ** 53 - 1 };
  args.texts = ["9007199254740993", '"9007199254740993', "\\", 9007199254740993n, '\\"', [9007199254740995n]];
  const call = { ...(await desk()), action: "echo", args };
  assert.deepEqual(await gate.check(call, (decision) => decision.args), args);
});

test("what JSON cannot carry is denied, and never dropped", async () => {
  const cycle = {};
  cycle.self = cycle;
  const values = [
    NaN,
    Infinity,
    new Map([[1, 2]]),
    new Set([1]),
    () => 1,
    Symbol(),
    "\ud800",
    new Date(NaN),
    cycle,
  ];
  const who = await desk();
  const hidden = { value: 1, toJSON: () => ({}) };
  for (const args of [...values.map((value) => ({ value })), hidden, [1], "text", new (class Order {})()]) {
    const call = gate.acting(who, () => guard("echo", never)(args));
    await assert.rejects(call, { name: "Denied", reason: "invalid_request" });
  }
});

test("arguments that no request can hold are denied by the gate, as any others", async () => {
  const who = await desk();
  for (const value of [10n ** 5000n, "x".repeat(9 * 2 ** 20)]) {
    const denial = await gate.acting(who, () => guard("echo", never)({ value })).catch((error) => error);
    assert.deepEqual([denial.reason, denial.decision.outcome], ["invalid_request", "deny"]);
  }
});

test("the tool gets what was authorized, whatever the caller does meanwhile", async () => {
  let reads = 0;
  const args = {
    order_id: 900,
    note: new Date(0),
    get amount() {
      return reads++ ? 9000 : 40;
    },
  };
  const seen = gate.acting(await desk(), () =>
    guard("refund", (own, { decision }) => [own, decision.args])(args),
  );
  args.order_id = 901;
  const [own, decided] = await seen;
  assert.deepEqual(own, { order_id: 900, note: new Date(0), amount: 40 });
  assert.deepEqual(decided, { ...own, note: "1970-01-01T00:00:00.000Z" });
});

test("what a guard cannot enforce is refused", async () => {
  const who = await desk();
  const read = gate.acting(who, () => guard("read_file", never)({ path: "/etc/hosts" }));
  await assert.rejects(read, { name: "Denied", reason: "path_unresolved" });
  await assert.rejects(guard("echo", never)({}), /only inside gate.acting/);
  await assert.rejects(
    gate.acting(who, () => guard("echo", never)({}, 2)),
    /one object/,
  );
  assert.throws(() => guard("echo", async function* () {}), /generator/);
  assert.throws(() => guard("echo", never, { constraint: {} }), /no option constraint/);
  assert.throws(() => new Client(url, key, { timeOut: 1 }), /no option timeOut/);
  assert.throws(() => gate.acting({ ...who, task: Promise.resolve(who.task) }, never), InvalidInput);
});

test("a result cannot hide from a cap in a collection or bytes", async () => {
  const [who, long] = [await desk(), "x".repeat(17)];
  const collections = [
    new Map([["a", long]]),
    new Set([long]),
    new Headers({ long }),
    new URLSearchParams(long),
  ];
  for (const result of [...collections, new TextEncoder().encode(long).buffer]) {
    await assert.rejects(
      gate.acting(
        who,
        guard("capped", () => result),
      ),
      { reason: "output_too_large" },
    );
  }
  await assert.rejects(
    gate.acting(
      who,
      guard("capped", () => new Response(long)),
    ),
    { reason: "output_unreadable" },
  );
});

test("a timeout aborts the permit's signal", async () => {
  let signal;
  const hang = guard("slow_write", (_, permit) => new Promise(() => ({ signal } = permit)));
  await assert.rejects(gate.acting(await desk(), hang), { name: "TimedOut" });
  assert.ok(signal.aborted);
});

test("a guarded call is two requests, each in the task of its own caller", async () => {
  const paths = [];
  const counted = behind((path, send) => paths.push(path) && send());
  const echo = guard("echo", (_, permit) => permit.decision.task);
  const desks = [await desk(), await desk()];
  const tasks = await Promise.all(desks.map((who) => counted.acting(who, echo)));
  assert.deepEqual(tasks, [desks[0].task, desks[1].task]);
  assert.deepEqual(paths.sort(), [
    "/v1/calls/begin",
    "/v1/calls/begin",
    "/v1/calls/finish",
    "/v1/calls/finish",
  ]);
});

test("an answer that is lost, stale or garbled allows nothing", async () => {
  const who = await desk();
  const rewritten = (change) => async (_, send) => {
    const response = await send();
    return new Response(change(await response.text()), response);
  };
  const proxies = [
    () => Promise.reject(new TypeError("fetch failed")),
    async (_, send) => new Response(await (await send()).text()),
    rewritten((text) => text.slice(0, -1)),
    rewritten((text) => text.replace('"outcome":"allow"', '"outcome":"maybe"')),
    rewritten((text) => text.replace('"allowed":true', '"allowed":false')),
  ];
  for (const client of proxies.map((proxy) => behind(proxy, { retries: 0 }))) {
    const isOurs = (error) => error instanceof Unavailable || error instanceof Denied;
    await assert.rejects(client.check({ ...who, action: "echo" }, never), isOurs);
    await assert.rejects(client.acting(who, guard("echo", never)), isOurs);
  }
});

test("a redirect is named, and not followed", async (t) => {
  const paths = [];
  const server = createServer((request, response) => {
    paths.push(request.url);
    response.writeHead(307, { location: "/elsewhere", connection: "close" }).end();
  });
  t.after(() => server.close());
  await once(server.listen(0, "127.0.0.1"), "listening");
  const moved = new Client(`http://127.0.0.1:${server.address().port}`, key);
  await assert.rejects(moved.check(refund(await desk(), 1), never), { name: "Unavailable", message: /307/ });
  assert.deepEqual(paths, ["/v1/check"]);
});

test("a lost answer is asked for again, and nothing is spent or run twice", async () => {
  const [who, seen] = [await desk({ budget: { refunded: 500 } }), new Set()];
  const lossy = behind(async (_, send, { body }) => {
    const response = await send();
    if (seen.has(body)) return response;
    seen.add(body);
    throw new TypeError("fetch failed");
  });
  let runs = 0;
  const pay = () => lossy.acting(who, () => guard("refund", () => ++runs)({ order_id: 900, amount: 400 }));
  const { approval_id } = await pay().catch((error) => error);
  await reviewer.resolve({ approval_id, decision: "approved" });
  assert.equal(await pay(), 1);
  assert.equal(await lossy.authorize(refund(who, 100), () => "paid"), "paid");
  await assert.rejects(lossy.authorize(refund(who, 1), never), { reason: "budget_exceeded" });
  await assert.rejects(lossy.closeTask({ task: who.task }), Unavailable);
});

test("a task token runs a guard, and its word frees no charge", async () => {
  const who = await desk({ budget: { refunded: 50 } });
  const agent = new Client(url, await gate.issueToken({ task: who.task }));
  const pay = (amount, tool) => agent.acting(who, () => guard("refund", tool)({ order_id: 900, amount }));
  const unsent = (_, permit) => {
    permit.sent = false;
    throw new RangeError();
  };
  assert.equal(await pay(10, () => "paid"), "paid");
  await assert.rejects(pay(40, unsent), RangeError);
  await assert.rejects(pay(1, never), { reason: "budget_exceeded" });
  await assert.rejects(
    agent.acting(
      who,
      guard("look", () => ({ level: "secret" })),
    ),
    { ran: true },
  );
  await assert.rejects(agent.acting(await desk(), guard("echo", never)), { reason: "forbidden" });
});

test("a client that gives up names the id for a later try", async () => {
  const who = await desk({ budget: { refunded: 40 } });
  const deaf = behind((_, send) => send().then(() => Promise.reject(new Error())), { retries: 0 });
  const { request_id } = await deaf.authorize(refund(who, 40), never).catch((error) => error);
  assert.equal(await gate.authorize({ ...refund(who, 40), request_id }, () => "paid"), "paid");
});

test("a write whose outcome cannot be recorded says that it may have happened", async () => {
  const lossy = behind((path, send) => (path.endsWith("finish") ? Promise.reject(new Error()) : send()));
  await assert.rejects(
    lossy.acting(
      await desk(),
      guard("write", () => "done"),
    ),
    Unrecorded,
  );
});

test("so does a write whose report is refused, as when its token has expired meanwhile", async () => {
  const expiring = behind((path, send, { headers }) => {
    if (path.endsWith("finish")) headers.set("authorization", "Bearer expired");
    return send();
  });
  const call = async (client, action, options) =>
    client.acting(
      await desk(),
      guard(action, () => "done", options),
    );
  await assert.rejects(call(expiring, "write"), { name: "Unrecorded", message: /effect.*send a valid/ });
  await assert.rejects(call(gate, "write", { outputFacts: () => ({ score: NaN }) }), Unrecorded);
  await assert.rejects(call(expiring, "echo"), { name: "Refused", reason: "unauthenticated" });
});

test("policy reads all that a result or an error would show as JSON", async () => {
  const [who, secret] = [await desk(), "s3cret-value"];
  const call = (tool) => gate.acting(who, guard("with_secret", tool, { credentials: () => secret }));
  const showing = (Base) =>
    new (class extends Base {
      toJSON() {
        return { secret };
      }
    })();
  const withField = (collection) => Object.assign(collection, { secret });
  for (const result of [...[Set, Map, Error].map(showing), ...[new Set(), new Map()].map(withField)]) {
    await assert.rejects(
      call(() => result),
      { reason: "secret_in_output" },
    );
  }
  await assert.rejects(
    call(() => Promise.reject(showing(Object))),
    /would show its credential/,
  );
});

test("an error keeps its name where a minifier renames its class", async () => {
  const classes = Object.entries(await import("narrowgate")).filter(
    ([, each]) => each.prototype instanceof Error,
  );
  assert.equal(classes.length, 8);
  for (const [name, Class] of classes) assert.equal(new (class extends Class {})({}).name, name);
});

test("no error or printed object shows a key, a credential or a fact", async () => {
  const secret = "s3cret-value";
  const caught = (work) =>
    Promise.resolve()
      .then(work)
      .then(never, (error) => error);
  const who = { ...(await desk()), facts: { note: secret } };
  const withSecret = (tool, credentials = () => secret) =>
    gate.acting(who, guard("with_secret", tool, { credentials }));
  const errors = [
    await caught(() => new Client(url, `${secret}\nx`)),
    await caught(() => new Client(`http://user:${secret}@127.0.0.1`, key)),
    await caught(() => new Client(secret, url)),
    await caught(() => new Client(url, secret).tasks()),
    await caught(() => behind(() => Promise.reject(new Error(secret))).tasks()),
    await caught(() => gate.acting(who, guard("unbound", never))),
    await caught(() => withSecret(never, () => Promise.reject(new Error(secret)))),
    await caught(() =>
      withSecret(() => Promise.reject(new Error("failed", { cause: { headers: { secret } } }))),
    ),
  ];
  const names = [
    "InvalidInput",
    "InvalidInput",
    "InvalidInput",
    "Refused",
    "Unavailable",
    "Denied",
    "Denied",
  ];
  assert.deepEqual(
    errors.map(({ name }) => name),
    [...names, "NarrowgateError"],
  );
  const printed = inspect([errors, gate], { depth: null, showHidden: true });
  assert.ok(!printed.includes(secret) && !printed.includes(key));
});

test("a task stands for its id, and a call of another shape says what it takes", async () => {
  const terms = { principal: "user:alice", agent: "agent:desk", scope: "*" };
  const task = await gate.startTask(terms);
  const who = { subject: "agent:desk", task };
  assert.equal(await gate.check(refund(who, 40), (decision) => decision.task), task.id);
  assert.ok((await gate.tools(who)).includes("refund"));
  assert.equal((await gate.startTask({ ...terms, continues: task })).state, "live");
  for (const name of ["task", "tools", "closeTask", "issueToken"]) {
    await assert.rejects(gate[name](task.id), { name: "InvalidInput", message: /one object of fields/ });
  }
  assert.throws(() => gate.acting(who), InvalidInput);
  assert.throws(() => new Client(url, key, { timeout: "3" }), InvalidInput);
  await assert.rejects(gate.wait({ approval_id: "apr-1", timeout: "5m" }), /number of seconds/);
});
