/**
 * Waiting for approval. The SDK can pause only before a tool runs, and the gate asks while it does: at the
 * call, at its result, or inside a handoff. So the guard takes one step in the model's place, which repeats
 * the call under a new id, and the SDK pauses on that. The model sees one call, with its last result.
 */
import { randomBytes } from "node:crypto";
import type { ModelMessage, ToolResultPart } from "ai";
import { NarrowgateError } from "../errors.js";
import type { ToolCall } from "./models.js";

const REPEAT = /_wait_[0-9a-f]{16}$/;

export type Waiting = { approval_id: string; action: string; message: string };

/** What a repeated call carries in the history. For a handoff, that includes its sub-agent's run. */
export type Pause = { waiting: Waiting[]; key?: string; messages?: string };

export class Paused extends NarrowgateError {
  override name = "Paused";
  readonly #pause: Pause;

  constructor(pause: Pause) {
    super(`Approval required (${pause.waiting.map(({ approval_id }) => approval_id).join(", ")})`);
    this.#pause = pause;
  }

  get pause(): Pause {
    return this.#pause;
  }
}

export const isRepeat = (id: string) => REPEAT.test(id);
export const firstId = (id: string) => id.replace(REPEAT, "");

export function repeatOf(id: string, toolName: string, input: unknown, pause: Pause): ToolCall {
  return {
    type: "tool-call",
    toolCallId: `${firstId(id)}_wait_${randomBytes(8).toString("hex")}`,
    toolName,
    input: JSON.stringify(input),
    providerMetadata: { narrowgate: pause },
  };
}

type Part = Exclude<ModelMessage["content"], string>[number];

export function partsOf(messages: ModelMessage[]): Part[] {
  return messages.flatMap<Part>(({ content }) => (typeof content === "string" ? [] : content));
}

export function callOf(messages: ModelMessage[], id: string) {
  return partsOf(messages)
    .filter((part) => part.type === "tool-call")
    .find(({ toolCallId }) => toolCallId === id);
}

export function pauseOf(messages: ModelMessage[], id: string): Pause | undefined {
  return isRepeat(id) ? (callOf(messages, id)?.providerOptions?.narrowgate as Pause | undefined) : undefined;
}

/** The SDK's requests for approval that have no answer yet. A later message of the user's leaves them behind. */
export function openRequests(messages: ModelMessage[]) {
  const parts = partsOf(messages.slice(messages.findLastIndex(({ role }) => role === "user") + 1));
  const answered = new Set(parts.map((part) => part.type === "tool-approval-response" && part.approvalId));
  return parts
    .filter((part) => part.type === "tool-approval-request")
    .filter(({ approvalId }) => !answered.has(approvalId));
}

/** The gate's approvals that a run waits for, given its messages. None, if it has ended. */
export function waitingFor(messages: ModelMessage[]): Waiting[] {
  return openRequests(messages).flatMap(({ toolCallId }) => pauseOf(messages, toolCallId)?.waiting ?? []);
}

/** The messages with which to go on. They allow nothing: the guard asks the gate again. */
export function resumed(messages: ModelMessage[]): ModelMessage[] {
  const content = openRequests(messages)
    .filter(({ toolCallId }) => isRepeat(toolCallId))
    .map(({ approvalId }) => ({ type: "tool-approval-response" as const, approvalId, approved: true }));
  const last = messages.at(-1);
  if (content.length === 0) return messages;
  // The SDK reads answers in the last message alone, and the application may have put its own there.
  if (last?.role === "tool") return messages.with(-1, { ...last, content: [...last.content, ...content] });
  return [...messages, { role: "tool", content }];
}

/** The history as the model is to see it: with no repeats, and each call with its last result. */
export function withoutRepeats(messages: ModelMessage[]): ModelMessage[] {
  const results = new Map<string, ToolResultPart>();
  const requests = new Set<string>();

  function kept(part: Part): Part[] {
    if (part.type === "tool-approval-response") return requests.has(part.approvalId) ? [] : [part];
    if (!("toolCallId" in part)) return [part];
    if (!isRepeat(part.toolCallId)) {
      if (part.type !== "tool-result") return [part];
      const copy = { ...part };
      results.set(part.toolCallId, copy);
      return [copy];
    }
    if (part.type === "tool-approval-request") requests.add(part.approvalId);
    const first = results.get(firstId(part.toolCallId));
    if (first && part.type === "tool-result") first.output = part.output;
    return [];
  }

  return messages.flatMap((message) => {
    if (typeof message.content === "string" || message.role === "user") return [message];
    const content = (message.content as Part[]).flatMap(kept);
    return content.length > 0 ? [{ ...message, content } as ModelMessage] : [];
  });
}
