/** Running one of the SDK's tools under the guard. */
import type { Tool, ToolExecutionOptions } from "ai";
import type { Call } from "../calls.js";
import { enforce } from "../enforce.js";
import { InvalidInput } from "../errors.js";
import { copyOf, isLarge, isObject, stringify } from "../json.js";
import type { Arguments } from "./schemas.js";

export type Execution = ToolExecutionOptions<unknown>;

export function demandGuardable(name: string, tool: Tool): void {
  const refuse = (cause: string) => {
    throw new InvalidInput(`the tool ${name} ${cause} would bypass the gate`);
  };
  if (typeof tool.execute !== "function") refuse("has no execute, so it runs elsewhere and");
  if (tool.isProviderExecuted) refuse("is run by its provider, and");
  if ("experimental_toolCaller" in tool)
    refuse("calls other tools, so the SDK runs it in its own way, which");
  if (tool.deferLoading) refuse("has deferLoading, and the SDK's search for it");
}

export function runTool(
  tool: Tool,
  { sent, ...call }: Call & Arguments,
  options: Execution,
): Promise<unknown> {
  const isMcp = (result: unknown): result is { isError?: unknown; structuredContent?: unknown } =>
    isObject(result) &&
    Array.isArray(result.content) &&
    (tool.type === "dynamic" || "isError" in result || "structuredContent" in result);
  const dataOf = (result: unknown) => (isMcp(result) ? mcpData(result.structuredContent) : result);

  return enforce({ ...call, dataOf }, async (args, permit) => {
    const abortSignal = AbortSignal.any([
      permit.signal,
      ...(options.abortSignal ? [options.abortSignal] : []),
    ]);
    if (abortSignal.aborted) permit.sent = false;
    abortSignal.throwIfAborted();
    const result = await lastOf(
      tool.execute?.(sent === undefined ? args : copyOf(sent), { ...options, abortSignal }),
      permit.signal,
    );
    permit.isError ||= isMcp(result) && result.isError === true;
    return result;
  });
}

/** A tool's preliminary results would pass no output rule, so only its last is shown. A timeout ends it. */
async function lastOf(results: unknown, timeout: AbortSignal): Promise<unknown> {
  if (!(Symbol.asyncIterator in Object(results))) return results;
  let last: unknown;
  for await (last of results as AsyncIterable<unknown>) timeout.throwIfAborted();
  return last;
}

/** Servers put what is no object under `result`, so a field's name may begin with that or leave it out. */
function mcpData(content: unknown): unknown {
  return isObject(content) && Object.keys(content).join() === "result" ? [content, content.result] : content;
}

/** What the SDK does by default, but a provider cannot send a bigint, so such a result goes as JSON text. */
export function modelOutput(output: unknown): Awaited<ReturnType<NonNullable<Tool["toModelOutput"]>>> {
  if (typeof output === "string") return { type: "text", value: output };
  let hasLarge = false;
  const text = JSON.stringify(output, (_, value) => {
    hasLarge ||= isLarge(value);
    return hasLarge ? null : value;
  });
  if (hasLarge) return { type: "text", value: stringify(output) };
  return { type: "json", value: JSON.parse(text ?? "null") };
}
