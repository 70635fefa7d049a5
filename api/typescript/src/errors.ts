import type { Decision, Json, Objection, Problem } from "./types.js";

export class NarrowgateError extends Error {
  // Each name is spelled out, as a minifier renames classes.
  override name = "NarrowgateError";

  /** The AI SDK gives this to the model, and the message already says what happened. */
  override toString(): string {
    return this.message;
  }
}

/** Nothing was changed. `faults` says what was wrong and where, if the service found it. */
export class InvalidInput extends NarrowgateError {
  override name = "InvalidInput";

  constructor(
    message: string,
    readonly faults: Json[] = [],
  ) {
    super(message);
  }
}

/** The service gave no answer that can be used, so nothing is allowed. */
export class Unavailable extends NarrowgateError {
  override name = "Unavailable";
  /** Sent again under this id, the request gets its first decision, if it had one. */
  declare request_id?: string;
}

/** The service was lost, or took no report, after a write had started. A retry could repeat its effect. */
export class Unrecorded extends Unavailable {
  override name = "Unrecorded";
}

export class TimedOut extends NarrowgateError {
  override name = "TimedOut";
}

/** The rules, or the key's role, refuse a request. */
export class Refused extends NarrowgateError {
  override name = "Refused";
  readonly #witness: Problem["witness"];

  constructor(
    readonly reason: string,
    message: string,
    witness: Problem["witness"] = null,
  ) {
    super(message);
    this.#witness = witness;
  }

  /** A getter, as the message is redacted and this is not. */
  get witness(): Problem["witness"] {
    return this.#witness;
  }
}

/** Its message is one line for a model. `ran` is true if only the result was withheld. */
export class Denied extends NarrowgateError {
  override name = "Denied";
  readonly reason: string;
  readonly #decision: Decision;

  constructor(
    decision: Decision,
    objection?: Objection | null,
    readonly ran = false,
  ) {
    const { reason, message } = objection ?? decision;
    super(`${ran ? "The call ran, but its result is withheld" : "Denied"} (${reason}): ${message}`);
    this.reason = reason;
    this.#decision = decision;
  }

  /** A getter, so that a logged error does not print the call's arguments and facts. */
  get decision(): Decision {
    return this.#decision;
  }
}

/** The same call goes through, once, after `approval_id` is approved. */
export class ApprovalRequired extends NarrowgateError {
  override name = "ApprovalRequired";
  readonly approval_id: string | null;
  readonly #decision: Decision;

  constructor(decision: Decision) {
    const { approval_id, message } = decision;
    super(
      approval_id
        ? `Approval required (${approval_id}): ${message}. Repeat the same call once it is approved.`
        : `Approval required: ${message}`,
    );
    this.approval_id = approval_id;
    this.#decision = decision;
  }

  get decision(): Decision {
    return this.#decision;
  }
}

/** Throws unless the decision lets its call go ahead. An outcome that is not known here is a denial. */
export function demandAllow(decision: Decision, objection?: Objection | null): void {
  if (!objection && decision.outcome === "approval_required") throw new ApprovalRequired(decision);
  if (objection || !isAllow(decision)) throw new Denied(decision, objection);
}

export function isAllow({ outcome, allowed }: Decision): boolean {
  return outcome === "allow" ? allowed === true : outcome === "allow_with_constraints";
}
