/** Handing work to a sub-agent, in a narrower task that is closed when the work comes back. */
import { createHash, randomUUID } from "node:crypto";
import {
  type generateText,
  type JSONSchema7,
  jsonSchema,
  type ModelMessage,
  type Tool,
  type ToolSet,
} from "ai";
import type { Acting } from "../acting.js";
import type { GuardOptions } from "../calls.js";
import { guardOptions } from "../enforce.js";
import { InvalidInput, Refused, Unavailable, Unrecorded } from "../errors.js";
import { constraintSchema } from "../generated/constants.js";
import { isObject, parse, stringify } from "../json.js";
import type { Body, Json, Task } from "../types.js";
import { openRequests, type Pause, Paused, resumed, waitingFor } from "./pauses.js";

type Delegation = Body<"/v1/tasks/delegate">;
const TERMS = ["scope", "ttl", "max_handoffs", "clip", "budget", "pattern", "returns"] as const;
const NO_ANSWER = "The sealed task gave no answer that is allowed.";
export const HANDOFF = Symbol("handoff");

/** `description` is for the model. The terms go to `delegate`, and no model can set them but a missing `scope`. */
export interface HandoffOptions extends Partial<Pick<Delegation, (typeof TERMS)[number]>>, GuardOptions {
  to: string;
  description?: string;
}

/** The options of `generateText`, without a prompt. */
export type Settings<Tools extends ToolSet = ToolSet> = Omit<
  Parameters<typeof generateText<Tools>>[0],
  "prompt" | "messages"
>;

/** Runs the receiver under its own guard. */
export type Work = (
  child: Acting,
  messages: ModelMessage[],
) => Promise<{ text: string; said: ModelMessage[] }>;

/** A tool that runs the agent with these `settings`, guarded as `to`. Without `scope`, the model writes one. */
export function handoff<Tools extends ToolSet>(
  options: HandoffOptions,
  settings: Settings<Tools>,
): Tool<{ request: string }, string> {
  const route = new Handoff(options, settings as unknown as Settings);
  const tool = {
    description: options.description ?? route.description,
    inputSchema: jsonSchema<{ request: string }>({ type: "object" }),
    strict: false,
    execute(): string {
      throw new InvalidInput("a handoff runs only among the tools given to guarded()");
    },
    [HANDOFF]: route,
  };
  return tool;
}

export class Handoff {
  readonly to: string;
  readonly options: GuardOptions;
  readonly #terms: Partial<Delegation>;

  constructor(
    { to, description: _, ...rest }: HandoffOptions,
    readonly settings: Settings,
  ) {
    if (typeof to !== "string" || !settings?.model) {
      throw new InvalidInput('a handoff takes { to: "agent:NAME", ... }, and { model, tools, ... }');
    }
    const isTerm = ([name]: [string, unknown]) => TERMS.some((term) => term === name);
    this.to = to;
    this.#terms = Object.fromEntries(Object.entries(rest).filter(isTerm));
    this.options = guardOptions(Object.fromEntries(Object.entries(rest).filter((entry) => !isTerm(entry))));
  }

  get description(): string {
    const answer = this.#terms.returns ? ` It can only read, and answers with ${this.#form}` : "";
    return `Hand work to ${this.to}.${answer}`;
  }

  get #form(): string {
    return `one JSON object with just these fields: ${stringify(this.#terms.returns)}`;
  }

  /** Of the handoff's arguments, or undefined if it could only be refused. */
  async schema(acting: Acting): Promise<JSONSchema7 | undefined> {
    const chain = await chainOf(acting);
    const [own] = chain;
    if (own?.state !== "live" || own.max_handoffs === 0 || this.#isWaiting(chain)) return undefined;
    const stated = chain.map(({ scope }) => scope.flatMap(({ actions }) => actions as string[]));
    const held = [
      ...new Set(stated.reduce((kept, next) => kept.filter((name) => next.includes(name)))),
    ].sort();
    if (held.length === 0) return undefined;
    const request = { type: "string", description: "What it is to do." };
    return object(this.#terms.scope === undefined ? { request, scope: scopeSchema(own, held) } : { request });
  }

  async run(acting: Acting, input: unknown, pause: Pause | undefined, work: Work): Promise<string> {
    const key = pause?.key ?? randomUUID();
    const args = isObject(input) ? input : {};
    const task = await this.#open(acting, args, key);
    const { service } = acting;
    const bounds = `\n\nAnswer with nothing but ${this.#form}\nEach is one value within its bounds.`;
    const content = args.request + (this.#terms.returns ? bounds : "");
    let [isPaused, isInDoubt] = [false, false];
    try {
      const start: ModelMessage[] = pause?.messages
        ? resumed(JSON.parse(pause.messages))
        : [{ role: "user", content }];
      const { text, said } = await work({ ...acting, subject: this.to, task }, start);
      const messages = [...start, ...said];
      if (openRequests(resumed(messages)).length > 0) {
        throw new InvalidInput(
          `${this.to} asks for an approval of its own; a handoff waits only for the gate's`,
        );
      }
      const waiting = waitingFor(messages);
      isPaused = waiting.length > 0;
      if (isPaused) throw new Paused({ waiting, key, messages: JSON.stringify(messages) });
      if (!this.#terms.returns) return text;
      const result = parse(text.trim().replace(/^```(json)?|```$/g, ""));
      if (!isObject(result)) throw new InvalidInput("the answer is no object");
      return stringify((await service.post("/v1/tasks/close", { task, result })).result);
    } catch (error) {
      isInDoubt = error instanceof Unrecorded;
      if (!this.#terms.returns || isPaused || error instanceof Unavailable) throw error;
      // The error's text may quote what the child has read.
      process.emitWarning(`the sealed task ${task} gave no answer: ${(error as Error)?.name}`);
      return NO_ANSWER;
    } finally {
      // A paused child stays open, as its approval is good for that task alone.
      const closing = isPaused ? undefined : service.post("/v1/tasks/close", { task });
      await (isInDoubt ? closing?.catch(() => {}) : closing); // no error may hide a write in doubt
    }
  }

  /** The receiver's task, which is the same for the same `key`. */
  async #open(acting: Acting, args: Json, key: string): Promise<string> {
    const { service, subject: by, task, facts } = acting;
    const isModels = this.#terms.scope === undefined;
    const scope = (isModels ? args.scope : this.#terms.scope) as Delegation["scope"];
    const id = `task:${createHash("sha256")
      .update(stringify([task, this.to, key]))
      .digest("hex")
      .slice(0, 24)}`;
    if (this.#isWaiting(await chainOf(acting))) {
      throw refusal("already_on_chain", `${this.to} is waiting; hand back by giving your answer`);
    }
    if (typeof args.request !== "string") throw refusal("invalid_arguments", "request must say what to do");
    if (isModels && !scope) throw refusal("invalid_scope", "scope must list at least one permission");
    let child: Task;
    try {
      child = await service.post("/v1/tasks/delegate", {
        ...this.#terms,
        task,
        by,
        to: this.to,
        scope,
        id,
        facts,
      });
    } catch (error) {
      if (error instanceof Refused) throw refusal(error.reason, error.message);
      const isOfScope = ({ path }: Json) => Array.isArray(path) && path[0] === "scope";
      if (isModels && error instanceof InvalidInput && error.faults.every(isOfScope)) {
        throw refusal("invalid_scope", error.message.replaceAll("\n", "; "));
      }
      throw error;
    }
    if (child.state !== "live") throw refusal(`task_${child.state}`, `${child.id} ended while it was paused`);
    return child.id;
  }

  #isWaiting(chain: Task[]): boolean {
    return chain.findIndex(({ agent }) => agent === this.to) > 0;
  }
}

function refusal(reason: string, message: string): Refused {
  return new Refused(reason, `Handoff refused (${reason}): ${message}`);
}

/** From the subject's task up to the root. It is empty if the task is someone else's. */
async function chainOf({ service, subject, task }: Acting): Promise<Task[]> {
  const chain: Task[] = [];
  for (let next: string | null | undefined = task; next; next = chain.at(-1)?.parent) {
    try {
      chain.push(await service.get("/v1/tasks/show", { task: next }));
    } catch (error) {
      if (!(error instanceof Refused && error.reason === "forbidden")) throw error;
      throw new Refused(error.reason, `a handoff needs a runtime key: ${error.message}`);
    }
  }
  return chain[0]?.agent === subject ? chain : [];
}

function object(properties: Json, required = Object.keys(properties)): JSONSchema7 {
  return { type: "object", properties, required, additionalProperties: false } as JSONSchema7;
}

function scopeSchema(task: Task, held: string[]): Json {
  const list = (items: object) => ({ type: "array", minItems: 1, items });
  const permission = {
    actions: list({ type: "string", enum: held }),
    resources: list({ type: "string", description: "A name, type:path, or a pattern with * or **." }),
    args: {
      type: "object",
      description: "Limits on arguments, by the argument's name.",
      additionalProperties: constraintSchema,
    },
  };
  // Only the task's own scope is shown: those above it may name what this agent is not to know.
  const own = task.scope
    .map((each) => ({ ...each, actions: held.filter((name) => (each.actions as string[]).includes(name)) }))
    .filter(({ actions }) => actions.length > 0);
  const advice =
    "The least that it needs. Give up something, and add nothing; what you leave unsaid is inherited.";
  return { ...list(object(permission, ["actions"])), description: `${advice} You hold ${stringify(own)}` };
}
