/** Telling the gate what reaches a model by no tool: its person's message, and the history it is handed. */
import { createHash } from "node:crypto";
import type { ModelMessage, UserModelMessage } from "ai";
import type { Acting } from "../acting.js";
import { permits } from "../enforce.js";
import { limits } from "../generated/constants.js";
import { partsOf } from "./pauses.js";

const LONGEST_PROMPT = limits.BODY_BYTES / 16; // it fits a request however it is escaped

/** The gate knows each run's tool calls by their ids. A result of any other came from outside the run. */
export class Conversation {
  readonly #isInsideTool = permits.getStore() !== undefined; // there, any text may be a model's
  readonly #told = new Set<string>();
  #opening: Promise<void> | undefined;
  /** Set only if its tenant follows data flow. */
  #task: string | undefined;

  constructor(readonly acting: Acting) {}

  /** Once, before the run's first tool or request to its model. */
  open(messages: ModelMessage[]): Promise<void> {
    this.#opening ??= this.#open(messages);
    return this.#opening;
  }

  /** Any code may steer a run, so such a message does not count as its person's answer. */
  async noteSteering(messages: UserModelMessage[]): Promise<void> {
    if (!this.#task || messages.length === 0) return;
    const first: UserModelMessage = { role: "user", content: "" }; // a task's first message would vouch
    for (const message of [first, ...messages]) await this.#notePrompt(this.#task, message, false);
  }

  noteResults(messages: ModelMessage[]): Promise<void> {
    const results = partsOf(messages).filter((part) => part.type === "tool-result");
    const ids = results.map(({ toolCallId }) => toolCallId);
    return this.note("results", ids);
  }

  async note(kind: "results" | "calls", ids: string[]): Promise<void> {
    if (!this.#task) return;
    const fresh = [...new Set(ids)].filter((id) => !this.#told.has(id));
    for (let start = 0; start < fresh.length; start += limits.NAMED_VALUES) {
      const some = fresh.slice(start, start + limits.NAMED_VALUES).map(shortened);
      await this.acting.service.post("/v1/tasks/history", { task: this.#task, [kind]: some });
    }
    for (const id of fresh) this.#told.add(id);
  }

  async #open(messages: ModelMessage[]): Promise<void> {
    const { service, subject, task } = this.acting;
    if (!task || !(await service.post("/v1/terms", { subject, action: null, task })).has_flow) return;
    this.#task = task;
    const [last, before] = [messages.at(-1), messages.at(-2)];
    const followsAnswer =
      before?.role === "assistant" && !partsOf([before]).some(({ type }) => type === "tool-call");
    if (last?.role === "user") await this.#notePrompt(task, last, followsAnswer);
    await this.noteResults(messages);
  }

  async #notePrompt(task: string, { content }: UserModelMessage, followsAnswer: boolean): Promise<void> {
    const parts = typeof content === "string" ? [{ type: "text" as const, text: content }] : content;
    const texts = parts.filter((part) => part.type === "text").map(({ text }) => text);
    const text = texts.join("\n").toWellFormed();
    const isTooLong = text.length > LONGEST_PROMPT;
    await this.acting.service.post("/v1/tasks/history", {
      task,
      prompt: isTooLong || this.#isInsideTool ? "" : text, // even so, the next is not the first
      is_untrusted: isTooLong || texts.length < parts.length,
      follows_answer: followsAnswer,
    });
  }
}

/** Some providers pack kilobytes into an id. */
function shortened(id: string): string {
  return createHash("sha256").update(id).digest("hex").slice(0, 32);
}
