/** A call that is about to be made, and what its tool is handed once it is authorized. */
import type { Acting } from "./acting.js";
import type { CredentialBinding, Decision, Json, Objection } from "./types.js";

type Secret = string | { access_token: string; scope?: string } | null | undefined;

export interface GuardOptions {
  /** For each constraint, `(result, value) => result`; or null, if the tool reads it from its permit. */
  // biome-ignore lint/suspicious/noExplicitAny: a tool's result and a bundle's value may be of any type
  constraints?: Record<string, ((result: any, value: any) => unknown) | null>;
  /** Returns the secret, or an OAuth token response. */
  credentials?: (binding: CredentialBinding) => Secret | PromiseLike<Secret>;
  /** Facts for the `output` checkpoint. */
  // biome-ignore lint/suspicious/noExplicitAny: as above
  outputFacts?: (result: any) => Json | PromiseLike<Json>;
}

export interface Call extends GuardOptions {
  acting: Acting;
  action: string;
  args: unknown;
  /** With one, the call is logged and refused. */
  objection?: Objection;
  /** The result as data, where the tool returns a rendering of it. Only data vouches. */
  dataOf?: (result: unknown) => unknown;
}

export class Permit {
  /** A tool may keep this false for as long as nothing can have happened: an error is then `failed`. */
  sent = true;
  /** The tool answered with an error, which it may return or throw. */
  isError = false;
  readonly #credential: string | undefined;

  constructor(
    readonly decision: Decision,
    /** Aborted when the call's time is up. */
    readonly signal: AbortSignal,
    credential: string | undefined,
  ) {
    this.#credential = credential;
  }

  /** A getter, so that a logged permit does not print it. */
  get credential(): string | undefined {
    return this.#credential;
  }
}

export function tightest(name: string, constraints: Json[], ...others: unknown[]): number {
  const bounds = [...others, ...constraints.filter((each) => each.name === name).map(({ value }) => value)];
  return Math.min(...bounds.map((bound) => Number(bound ?? Infinity)));
}
