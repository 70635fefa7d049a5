import { randomUUID } from "node:crypto";
import { simulateReadableStream } from "ai";
import { stringify } from "../json.js";
import type { Model, StreamPart, ToolCall } from "./models.js";

const usage = {
  inputTokens: { total: 0, noCache: 0, cacheRead: 0, cacheWrite: 0 },
  outputTokens: { total: 0, text: 0, reasoning: 0 },
};

/** A model for tests. A step is an answer, or calls as `{ tool: args }`. After the last, it says "Done." */
export function scripted(...steps: (string | Record<string, unknown>)[]): Model {
  return modelSaying(() => {
    const step = steps.shift() ?? "Done.";
    if (typeof step === "string") return step;
    return Object.entries(step).map(([toolName, args]) => ({
      type: "tool-call",
      toolCallId: randomUUID(),
      toolName,
      input: stringify(args),
    }));
  });
}

export function modelSaying(next: () => string | ToolCall[]): Model {
  const finish = (said: unknown) => {
    const unified = typeof said === "string" ? ("stop" as const) : ("tool-calls" as const);
    return { usage, finishReason: { unified, raw: undefined } };
  };
  return {
    specificationVersion: "v4",
    provider: "narrowgate",
    modelId: "scripted",
    supportedUrls: { "*/*": [/./] }, // it reads no file, so none is downloaded for it
    async doGenerate() {
      const said = next();
      const content = typeof said === "string" ? [{ type: "text" as const, text: said }] : said;
      return { content, warnings: [], ...finish(said) };
    },
    async doStream() {
      const said = next();
      const parts = typeof said === "string" ? textParts(said) : said;
      const chunks: StreamPart[] = [...parts, { type: "finish", ...finish(said) }];
      return { stream: simulateReadableStream({ chunks, initialDelayInMs: null, chunkDelayInMs: null }) };
    },
  };
}

function textParts(delta: string): StreamPart[] {
  const id = randomUUID();
  return [
    { type: "text-start", id },
    { type: "text-delta", id, delta },
    { type: "text-end", id },
  ];
}
