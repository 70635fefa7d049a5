/** The one enforcement routine. It does only what the gate cannot: it fetches the secret and runs the tool. */
import { AsyncLocalStorage } from "node:async_hooks";
import { inspect } from "node:util";
import { actAs, currentActing } from "./acting.js";
import { type Call, type GuardOptions, Permit, tightest } from "./calls.js";
import { Ending, type Outcome } from "./ending.js";
import {
  Denied,
  demandAllow,
  InvalidInput,
  NarrowgateError,
  Refused,
  TimedOut,
  Unavailable,
  Unrecorded,
} from "./errors.js";
import { copyOf, isObject } from "./json.js";
import { shows, textOf } from "./results.js";
import { LONGEST_TIMER_MS } from "./service.js";
import type { Decision, Json, Terms } from "./types.js";

type Tool<Args, Result> = (args: Args, permit: Permit) => Result | PromiseLike<Result>;

// Any other error may stand for a request that was sent and never answered.
const DISK_REFUSALS = new Set<unknown>(["ENOENT", "EEXIST", "EISDIR", "ENOTDIR", "EACCES", "EPERM"]);
const NO_PATHS = {
  reason: "path_unresolved",
  message: "its paths must be followed on the disk, which only Python's guard and the gateway do",
};
const WHOLE = { depth: null, maxArrayLength: null, maxStringLength: null, breakLength: Infinity };
export const permits = new AsyncLocalStorage<Permit>();

/** Put a function behind the gate, as the tool `action`. It asks the gate of the innermost `acting`. */
export function guard<Args = void, Result = unknown>(
  action: string,
  tool: Tool<Args, Result>,
  options: GuardOptions = {},
): (args: Args) => Promise<Result> {
  if (typeof action !== "string" || typeof tool !== "function") {
    throw new InvalidInput("guard takes the tool's name, and its function");
  }
  if (tool.constructor.name.includes("Generator")) {
    throw new InvalidInput("a generator cannot be guarded, as it runs after its call has ended");
  }
  const chosen = guardOptions(options);
  return async (args, ...rest: unknown[]) => {
    if (rest.length > 0) throw new InvalidInput(`${action} is guarded, so it takes one object of arguments`);
    const call = { ...chosen, acting: currentActing(), action, args };
    return (await enforce(call, tool as Tool<unknown, Result>)) as Result;
  };
}

/** A mistyped option must not pass for none. */
export function guardOptions({ constraints, credentials, outputFacts, ...rest }: GuardOptions): GuardOptions {
  for (const name of Object.keys(rest)) throw new InvalidInput(`a guard has no option ${name}`);
  return { constraints, credentials, outputFacts };
}

/** Inside a guarded tool, the permit of its call. */
export function currentPermit(): Permit {
  const permit = permits.getStore();
  if (permit) return permit;
  throw new InvalidInput("there is a permit only while a guarded tool runs");
}

export async function enforce(given: Call, tool: Tool<unknown, unknown>): Promise<unknown> {
  const { call, decision, terms } = await authorized(given);
  const credential = await credentialFor(call, decision, terms);
  try {
    return await run(call, decision, terms, credential, tool);
  } catch (error) {
    if (!(credential && shows(textsOf(error), credential))) throw error;
    throw new NarrowgateError(`${call.action} threw ${causeOf(error)}, whose text would show its credential`);
  }
}

/** The call, with its own copy of the arguments. */
async function authorized(given: Call) {
  try {
    const call = { ...given, args: copyOf(given.args ?? {}) };
    if (!isObject(call.args)) throw new InvalidInput("the arguments are not an object");
    return { call, ...(await begin(call)) };
  } catch (error) {
    if (!(error instanceof InvalidInput)) throw error;
    // A list stands in for what a request cannot carry, so that the gate denies the call and logs it.
    await begin({ ...given, args: [], objection: { reason: "invalid_request", message: error.message } });
    throw error;
  }
}

async function begin({ acting, action, args, objection, constraints = {}, credentials }: Call) {
  const { service, ...who } = acting;
  const fields = {
    ...who,
    action,
    args: args as Json,
    applies: Object.keys(constraints),
    has_resolver: Boolean(credentials),
  };
  let begun = await service.post("/v1/calls/begin", { ...fields, objection });
  if (!begun.decision) {
    objection ??= NO_PATHS;
    begun = await service.post("/v1/calls/begin", { ...fields, objection, paths_ref: begun.paths_ref });
  }
  const { decision, terms } = begun;
  if (!decision) throw new Unavailable(`the rules for the paths of ${action} keep changing; try again`);
  const isExplained = decision.outcome === "deny" && objection?.reason !== "invalid_request";
  demandAllow(decision, begun.objection ?? (isExplained ? null : objection));
  return { decision, terms };
}

async function credentialFor({ acting, credentials }: Call, decision: Decision, terms: Terms) {
  const { binding, capability } = terms;
  if (!binding) return undefined;
  const refuse = async (reason: string, message: string): Promise<never> => {
    const evidence = { reason, message };
    await acting.service.post("/v1/calls/finish", { decision_id: decision.id, status: "failed", evidence });
    throw new Denied(decision, evidence);
  };
  let secret: unknown;
  let scopes: string[] | undefined;
  try {
    const answer = await credentials?.(binding);
    secret = typeof answer === "string" ? answer : answer?.access_token;
    if (answer && typeof answer === "object" && answer.scope !== undefined)
      scopes = answer.scope.split(/\s+/);
  } catch {
    secret = undefined; // the resolver's error is dropped, as it may quote a secret
  }
  if (typeof secret !== "string" || !secret) {
    return refuse("credential_unavailable", `${binding.connection_ref} has no usable credential`);
  }
  const required = (capability?.required_scopes ?? []) as string[];
  const missing = required.filter((scope) => scopes && !scopes.includes(scope));
  if (missing.length > 0) {
    return refuse("insufficient_granted_scope", `the fresh token lacks ${missing.join(", ")}`);
  }
  return secret;
}

async function run(
  call: Call,
  decision: Decision,
  terms: Terms,
  credential: string | undefined,
  tool: Tool<unknown, unknown>,
): Promise<unknown> {
  const clock = new AbortController();
  const permit = new Permit(decision, clock.signal, credential);
  const seconds = tightest("timeout_seconds", decision.constraints, decision.capability?.timeout_seconds);
  const work = async () => actAs(call.acting, () => permits.run(permit, tool, copyOf(call.args), permit));
  const [ended] = await Promise.allSettled([within(seconds, clock, work)]);
  const error = ended.status === "rejected" ? ended.reason : undefined;

  // A tool that outlives its timeout may send yet, whatever its permit says now.
  const isLate = clock.signal.aborted;
  const isInDoubt = terms.is_write && (isLate || permit.sent);
  let outcome: Outcome = { status: "succeeded" };
  if (ended.status === "rejected" || permit.isError) {
    outcome = {
      status: isInDoubt ? "unknown" : "failed",
      evidence: { error: ended.status === "rejected" ? causeOf(error) : "error result" },
      answered: !isLate && (permit.isError || DISK_REFUSALS.has(error?.code)),
    };
  }
  const ending = new Ending(call, terms, permit, outcome);
  try {
    if (ended.status === "fulfilled") return await ending.release(ended.value);
    await ending.record();
  } catch (lost) {
    // Each of these would say that nothing has happened.
    const isRefusal = lost instanceof Refused || lost instanceof InvalidInput;
    if (!(isInDoubt && (isRefusal || lost instanceof Unavailable))) throw lost;
    const cause = isRefusal ? `its report was refused: ${lost.message}` : "the gate was lost meanwhile";
    throw new Unrecorded(`${call.action} may have had its effect, but ${cause}`, { cause: lost });
  }
  throw error;
}

async function within(seconds: number, clock: AbortController, work: () => Promise<unknown>) {
  if (seconds === Infinity) return work();
  const end = performance.now() + seconds * 1000;
  const expire = () => clock.abort(new TimedOut(`the tool gave no answer in ${seconds} s`));
  const timer = setTimeout(expire, Math.min(seconds * 1000, LONGEST_TIMER_MS));
  try {
    const result = await new Promise((resolve, reject) => {
      clock.signal.addEventListener("abort", () => reject(clock.signal.reason));
      work().then(resolve, reject);
    });
    if (performance.now() > end) expire(); // no timer fires while a tool holds the event loop
    clock.signal.throwIfAborted();
    return result;
  } finally {
    clearTimeout(timer);
  }
}

/** As a console shows it, and as a model may be told it. */
function textsOf(error: unknown): string {
  const told = error instanceof Error ? error : textOf(error);
  return [inspect(error, WHOLE), (error as Error)?.message, told].join("\n");
}

/** For the log, so never the error's own text. */
function causeOf(error: unknown): string {
  if (error instanceof NarrowgateError) return error instanceof Denied ? error.reason : error.name;
  return error instanceof Error ? error.constructor.name : typeof error;
}
