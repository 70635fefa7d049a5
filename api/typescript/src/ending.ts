/** After a tool has run: recording what came of it, and holding its result to policy. */
import { type Call, type Permit, tightest } from "./calls.js";
import { ApprovalRequired, Denied, isAllow, Unavailable } from "./errors.js";
import { limits } from "./generated/constants.js";
import { shows, textOf, vouchingPart } from "./results.js";
import type { Body, Json, Terms } from "./types.js";

type Report = Omit<Body<"/v1/calls/finish">, "decision_id" | "status">;
export type Outcome = { status: "succeeded" | "failed" | "unknown"; evidence?: Json; answered?: boolean };

export class Ending {
  #isRecorded = false;

  constructor(
    readonly call: Call,
    readonly terms: Terms,
    readonly permit: Permit,
    readonly outcome: Outcome,
  ) {}

  /** With `facts`, the output checkpoint runs too. To say the same again changes nothing. */
  async record(report: Report = {}) {
    const fields = { decision_id: this.permit.decision.id, ...this.outcome, ...report };
    const finished = await this.call.acting.service.post("/v1/calls/finish", fields);
    this.#isRecorded = true;
    return finished;
  }

  /** The result, past the output checkpoint and under the constraints of both decisions. */
  async release(result: unknown): Promise<unknown> {
    try {
      return await this.#release(result);
    } catch (error) {
      // Whatever became of its result, the tool has run.
      if (!(this.#isRecorded || error instanceof Unavailable)) await this.record();
      throw error;
    }
  }

  async #release(raw: unknown): Promise<unknown> {
    const { decision, credential } = this.permit;
    const result = await this.#applied(raw, decision.constraints);
    if (credential && shows(await this.#text(result, Infinity), credential)) {
      await this.#withhold("secret_in_output", "it holds the call's credential");
    }
    // A result is the user's data: it goes to the gate, and so to the log, only where a rule reads it.
    let finished = await this.#check(result, this.terms.reads_output);
    if (!finished.verdict) finished = await this.#check(result, true);
    const { verdict, objection } = finished;
    if (!verdict) throw new Unavailable("the gate gave no verdict on the result");
    // To repeat a write is no way to see its result.
    if (verdict.outcome === "approval_required" && !this.terms.is_write) throw new ApprovalRequired(verdict);
    if (!isAllow(verdict)) throw new Denied(verdict, null, true);
    if (objection) throw new Denied(decision, objection, true);
    const shown = await this.#applied(result, verdict.constraints);
    const most = tightest("max_output_bytes", [...decision.constraints, ...verdict.constraints]);
    if (most < Infinity) await this.#text(shown, most);
    return shown;
  }

  async #check(result: unknown, withText: boolean) {
    const { acting, args, constraints = {}, outputFacts, dataOf } = this.call;
    const output = withText ? await this.#text(result, limits.OUTPUT_BYTES) : undefined;
    const vouches = this.outcome.status === "succeeded" ? Object.keys(this.terms.vouches) : [];
    return this.record({
      args: args as Json,
      facts: { ...acting.facts, output, ...(await outputFacts?.(result)) },
      applies: Object.keys(constraints).filter((name) => constraints[name]),
      result: vouchingPart(vouches, dataOf ? dataOf(result) : result),
    });
  }

  async #text(result: unknown, most: number): Promise<string> {
    const text = textOf(result);
    if (text === undefined) {
      return this.#withhold("output_unreadable", "policy must read it, and cannot read a stream or a cycle");
    }
    if (Buffer.byteLength(text) > most) {
      return this.#withhold("output_too_large", `it is over ${most} bytes; ask for less`);
    }
    return text;
  }

  async #applied(result: unknown, constraints: Json[]): Promise<unknown> {
    const appliers = new Map<unknown, NonNullable<Call["constraints"]>[string]>(
      Object.entries(this.call.constraints ?? {}),
    );
    for (const { name, value } of constraints) {
      const apply = appliers.get(name);
      if (apply) result = await apply(result, value);
    }
    return result;
  }

  async #withhold(reason: string, message: string): Promise<never> {
    await this.record({ objection: { reason, message } });
    throw new Denied(this.permit.decision, { reason, message }, true);
  }
}
