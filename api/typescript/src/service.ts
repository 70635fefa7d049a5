/** Requests to the service. What they return is raw, so none of this is exported from the package. */
import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { InvalidInput, Refused, Unavailable } from "./errors.js";
import { repeatable, withRequestId } from "./generated/constants.js";
import { copyOf, isObject, parse, stringify } from "./json.js";
import type { Body, GetRoute, Got, Json, Posted, PostRoute, Problem, Query } from "./types.js";

const NONCE = "narrowgate-nonce";
export const LONGEST_TIMER_MS = 2 ** 31 - 1;

const [FIRST_PAUSE_MS, LONGEST_PAUSE_MS] = [100, 5000];

export interface ClientOptions {
  /** For one request, in seconds. By default 30. */
  timeout?: number;
  /** How many more times a call is authorized or settled, if the answer is lost. By default 2. */
  retries?: number;
  /** In place of the global one: for a private authority, a client certificate or a proxy. */
  fetch?: typeof fetch;
}

interface Sending {
  isForm?: boolean;
  /** For how long the service may hold the request on purpose. */
  heldSeconds?: number;
}

export class Service {
  readonly #url: string;
  readonly #key: string;
  readonly #seconds: number;
  readonly #retries: number;
  readonly #fetch: typeof fetch | undefined;

  constructor(url: string | URL, key: string, { timeout = 30, retries = 2, fetch, ...rest }: ClientOptions) {
    for (const name of Object.keys(rest)) throw new InvalidInput(`a client has no option ${name}`);
    // The errors of fetch would quote either.
    const { protocol, username, password, search, origin, pathname } = URL.canParse(String(url))
      ? new URL(url)
      : ({} as Partial<URL>);
    if (!(protocol === "http:" || protocol === "https:") || username || password || search) {
      throw new InvalidInput("the URL is like http://127.0.0.1:8700, with no user, password or query");
    }
    if (typeof key !== "string" || !/^[!-~]+$/.test(key.trim())) {
      throw new InvalidInput("the key is an API key or a task token, on one line");
    }
    if (!(typeof timeout === "number" && timeout > 0)) {
      throw new InvalidInput("timeout is a number of seconds above 0");
    }
    if (!(Number.isInteger(retries) && retries >= 0))
      throw new InvalidInput("retries is a whole number, at least 0");
    this.#retries = retries;
    this.#url = `${origin}${pathname}`.replace(/\/$/, "");
    this.#key = key.trim();
    this.#seconds = timeout;
    this.#fetch = fetch;
  }

  async get<Path extends GetRoute>(path: Path, query: Query<Path>, more: object = {}): Promise<Got<Path>> {
    const fields = { ...fieldsOf(query), ...more };
    return (await this.#send(`${path}?${formOf(fields)}`, undefined, {})) as Got<Path>;
  }

  async post<Path extends PostRoute>(path: Path, body: Body<Path>, how: Sending = {}): Promise<Posted<Path>> {
    const fields: { request_id?: string } = fieldsOf(body);
    if (withRequestId.includes(path)) fields.request_id ??= randomUUID();
    const text = how.isForm ? formOf(fields) : stringify(fields);
    for (let failures = 0; ; failures++) {
      try {
        return (await this.#send(path, text, how)) as Posted<Path>;
      } catch (error) {
        if (!(error instanceof Unavailable && repeatable.includes(path))) throw error;
        if (failures >= this.#retries) throw Object.assign(error, { request_id: fields.request_id });
      }
      await sleep(Math.min(FIRST_PAUSE_MS * 4 ** failures, LONGEST_PAUSE_MS) * (1 - Math.random() / 2));
    }
  }

  async #send(
    path: string,
    body: string | undefined,
    { isForm, heldSeconds = 0 }: Sending,
  ): Promise<unknown> {
    const nonce = randomUUID();
    const headers = new Headers({ authorization: `Bearer ${this.#key}`, [NONCE]: nonce });
    if (body !== undefined) {
      headers.set("content-type", isForm ? "application/x-www-form-urlencoded" : "application/json");
    }
    let response: Response;
    let text: string;
    try {
      response = await (this.#fetch ?? fetch)(this.#url + path, {
        method: body === undefined ? "GET" : "POST",
        body,
        headers,
        redirect: "manual",
        signal: AbortSignal.timeout(
          Math.min(Math.ceil((this.#seconds + heldSeconds) * 1000), LONGEST_TIMER_MS),
        ),
      });
      text = await response.text();
    } catch (error) {
      const { name, cause } = error as Error & { cause?: { code?: string } };
      throw new Unavailable(`${this.#url} gave no answer (${cause?.code ?? name})`);
    }
    // Whatever stands between client and service may have mixed up two answers, or made one up.
    if (response.headers.get(NONCE) !== nonce) {
      throw new Unavailable(`${this.#url} answered ${response.status} without the request's ${NONCE} header`);
    }
    if (response.status === 204) return undefined;
    const answer = this.#read(text);
    if (response.status === 200) return answer;
    throw errorOf(response.status, answer as Problem);
  }

  #read(text: string): unknown {
    try {
      const answer = parse(text);
      if (isObject(answer)) return answer;
    } catch {
      // Its message would quote the answer.
    }
    throw new Unavailable(`the answer of ${this.#url} is not a JSON object`);
  }
}

function errorOf(status: number, { reason = "", detail = "", faults, witness }: Problem): Error {
  if (status === 400 || status === 413) return new InvalidInput(detail, faults);
  if (status === 401 || status === 403 || status === 409) return new Refused(reason, detail, witness);
  return new Unavailable(`the server answered ${status}: ${detail}`);
}

/** A private copy. A task stands for its id, as it does in Python. */
function fieldsOf(given: unknown = {}): Json {
  if (!isObject(given))
    throw new InvalidInput("a call takes one object of fields, such as { task: task.id }");
  const fields = { ...given };
  for (const name of ["task", "continues"]) {
    const task = fields[name];
    if (isObject(task) && typeof task.id === "string") fields[name] = task.id;
  }
  return copyOf(fields);
}

function formOf(fields: object): string {
  const stated = Object.entries(fields).filter(([, value]) => value !== undefined && value !== null);
  const texts = stated.map(([name, value]) => [name, typeof value === "string" ? value : stringify(value)]);
  return new URLSearchParams(Object.fromEntries(texts)).toString();
}
