import { type Actor, actAs } from "./acting.js";
import { Denied, demandAllow, InvalidInput, Refused } from "./errors.js";
import { limits } from "./generated/constants.js";
import { type ClientOptions, Service } from "./service.js";
import type { Approval, Body, Claims, Decision, Query, Task } from "./types.js";

// A list is taken whole, so that it is of one moment.
const WHOLE = { limit: 2 ** 31 - 1 };

type Then<Answer, T> = (answer: Answer) => T | PromiseLike<T>;

export interface Applying {
  /** The constraints that your function applies. A decision with any other is a denial. */
  applies?: string[];
}

/**
 * A runtime's calls. Each takes the fields of its route.
 *
 * No call returns a yes or a no, because `if` takes any object or promise for a yes. A question takes the
 * function to run on a yes, and rejects on anything else.
 */
export class Client {
  readonly #service: Service;

  constructor(url: string | URL, key: string, options: ClientOptions = {}) {
    this.#service = new Service(url, key, options);
  }

  /** Say who calls the guarded functions and agents in `work`, and in which task. It nests. */
  acting<T>({ subject, task, facts, trace_id, ...rest }: Actor, work: () => T): T {
    const id = typeof task === "object" && task ? task.id : (task ?? undefined);
    if (typeof subject !== "string" || Object.keys(rest).length > 0 || (task && typeof id !== "string")) {
      throw new InvalidInput("acting takes { subject, task, facts, trace_id }; a task is an id, or awaited");
    }
    if (typeof work !== "function")
      throw new InvalidInput("acting takes who acts, and then a function to run");
    return actAs({ service: this.#service, subject, task: id, facts, trace_id }, work);
  }

  /** Decide one call, and spend nothing. */
  check<T>(call: Body<"/v1/check">, ifAllowed: Then<Decision, T>, options: Applying = {}): Promise<T> {
    return ask("check", ifAllowed, async () => allowed(await this.#service.post("/v1/check", call), options));
  }

  /** Check, use up the approval and charge. Report what came of the call with `complete`. */
  authorize<T>(
    call: Body<"/v1/authorize">,
    ifAllowed: Then<Decision, T>,
    options: Applying = {},
  ): Promise<T> {
    return ask("authorize", ifAllowed, async () => {
      const decision = await this.#service.post("/v1/authorize", call);
      demandAllow(decision);
      const evidence = unapplied(decision, options);
      if (evidence) await this.complete({ decision_id: decision.id, status: "failed", evidence });
      return allowed(decision, options);
    });
  }

  checkpoint<T>(
    call: Body<"/v1/checkpoint">,
    ifAllowed: Then<Decision, T>,
    options: Applying = {},
  ): Promise<T> {
    return ask("checkpoint", ifAllowed, async () =>
      allowed(await this.#service.post("/v1/checkpoint", call), options),
    );
  }

  related<T>(question: Body<"/v1/relations/check">, ifRelated: Then<void, T>): Promise<T> {
    return ask("related", ifRelated, async () => {
      const { related } = await this.#service.post("/v1/relations/check", question);
      if (related !== true) throw new Refused("not_related", "the relation does not hold");
    });
  }

  introspect<T>(fields: Body<"/v1/tokens/introspect">, ifActive: Then<Claims, T>): Promise<T> {
    return ask("introspect", ifActive, async () => {
      // The service takes an empty field as left out, and an empty audience must not come to mean any.
      if (fields.audience === "") throw new InvalidInput("audience is empty");
      const sent = { ...fields, token: fields.token || "-" };
      const claims = await this.#service.post("/v1/tokens/introspect", sent, { isForm: true });
      if (claims.active !== true) throw new Refused("invalid_token", "the token is not active");
      return claims;
    });
  }

  /** The resources that `check` allows. */
  async filter(call: Body<"/v1/filter">): Promise<string[]> {
    return (await this.#service.post("/v1/filter", call)).resources;
  }

  /** The names of the tools to show the model. */
  async tools(query: Query<"/v1/tools">): Promise<string[]> {
    return toolsOf(this.#service, query);
  }

  complete(outcome: Body<"/v1/decisions/complete">): Promise<void> {
    return this.#service.post("/v1/decisions/complete", outcome);
  }

  reconcile(outcome: Body<"/v1/decisions/reconcile">): Promise<void> {
    return this.#service.post("/v1/decisions/reconcile", outcome);
  }

  explain(query: Query<"/v1/decisions/explain">) {
    return this.#service.get("/v1/decisions/explain", query);
  }

  startTask(terms: Body<"/v1/tasks">): Promise<Task> {
    return this.#service.post("/v1/tasks", terms);
  }

  delegate(terms: Body<"/v1/tasks/delegate">): Promise<Task> {
    return this.#service.post("/v1/tasks/delegate", terms);
  }

  vouch(told: Body<"/v1/tasks/vouch">): Promise<Task> {
    return this.#service.post("/v1/tasks/vouch", told);
  }

  /** A sealed task's `result` comes back, if it is admitted. */
  async closeTask(fields: Body<"/v1/tasks/close">) {
    return (await this.#service.post("/v1/tasks/close", fields))?.result ?? undefined;
  }

  task(query: Query<"/v1/tasks/show">): Promise<Task> {
    return this.#service.get("/v1/tasks/show", query);
  }

  async tasks(query: Query<"/v1/tasks"> = {}): Promise<Task[]> {
    return (await this.#service.get("/v1/tasks", query, WHOLE)).items;
  }

  async issueToken(terms: Body<"/v1/tokens">): Promise<string> {
    return (await this.#service.post("/v1/tokens", terms)).token;
  }

  async issueWarrant(terms: Body<"/v1/warrants">): Promise<string> {
    return (await this.#service.post("/v1/warrants", terms)).warrant;
  }

  jwks() {
    return this.#service.get("/v1/tokens/jwks", {});
  }

  async bundles(query: Query<"/v1/bundles"> = {}) {
    return (await this.#service.get("/v1/bundles", query, WHOLE)).items;
  }

  approval(query: Query<"/v1/approvals/show">): Promise<Approval> {
    return this.#service.get("/v1/approvals/show", query);
  }

  async approvals(query: Query<"/v1/approvals"> = {}): Promise<Approval[]> {
    return (await this.#service.get("/v1/approvals", query, WHOLE)).items;
  }

  /** It takes a reviewer's key, which says who answers. */
  resolve(answer: Body<"/v1/approvals/resolve">): Promise<Approval> {
    return this.#service.post("/v1/approvals/resolve", answer);
  }

  /** Until the approval is no longer pending, or for `timeout` seconds. Then make the call again. */
  async wait({ approval_id, timeout = Infinity }: { approval_id: string; timeout?: number }): Promise<void> {
    if (typeof timeout !== "number" || !(timeout >= 0))
      throw new InvalidInput("timeout is a number of seconds");
    const end = performance.now() + timeout * 1000;
    for (;;) {
      const heldSeconds = Math.max(0, Math.min((end - performance.now()) / 1000, limits.HOLD_SECONDS));
      const fields = { approval_id, timeout: heldSeconds };
      const { state } = await this.#service.post("/v1/approvals/wait", fields, { heldSeconds });
      if (state !== "pending" || performance.now() >= end) return;
    }
  }

  async relatedObjects(question: Body<"/v1/relations/objects">): Promise<string[]> {
    return (await this.#service.post("/v1/relations/objects", { ...question, ...WHOLE })).items;
  }

  relatedUsers(question: Body<"/v1/relations/users">) {
    return this.#service.post("/v1/relations/users", question);
  }
}

export async function toolsOf(service: Service, query: Query<"/v1/tools">): Promise<string[]> {
  return (await service.get("/v1/tools", query, WHOLE)).items;
}

/** Not async: without its function it must throw at once, and give `if` no promise. */
function ask<Answer, T>(name: string, then: Then<Answer, T>, yes: () => Promise<Answer>): Promise<T> {
  if (typeof then !== "function") {
    throw new TypeError(
      `${name} returns no answer to test; pass what to do on a yes: ${name}(..., () => ...)`,
    );
  }
  return yes().then(then);
}

function allowed(decision: Decision, options: Applying): Decision {
  demandAllow(decision);
  const objection = unapplied(decision, options);
  if (objection) throw new Denied(decision, objection);
  return decision;
}

function unapplied({ constraints }: Decision, { applies }: Applying) {
  const names = new Set<unknown>(applies);
  const found = constraints.find(({ name }) => !names.has(name));
  const message = `rule ${found?.rule} sets ${found?.name}, which is not in applies`;
  return found && { reason: "constraint_unsupported", message };
}
