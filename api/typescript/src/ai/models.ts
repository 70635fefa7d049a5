/** The types of the SDK's models, which `ai` does not export by name. */
import type { wrapLanguageModel } from "ai";

export type Model = ReturnType<typeof wrapLanguageModel>;
export type Request = Parameters<Model["doGenerate"]>[0];
export type Content = Awaited<ReturnType<Model["doGenerate"]>>["content"][number];
export type StreamPart =
  Awaited<ReturnType<Model["doStream"]>>["stream"] extends ReadableStream<infer Part> ? Part : never;
export type ToolCall = Extract<Content, { type: "tool-call" }>;
