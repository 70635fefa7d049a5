/** The application's `toolApproval`, which the SDK asks in place of a tool's `needsApproval`. */
import type { ToolApprovalConfiguration, ToolApprovalStatus, ToolSet } from "ai";

export type Approvals = ToolApprovalConfiguration<ToolSet, unknown>;
type Asked = { toolName: string; toolCallId: string; input: unknown };

/** Gives the status of a call. `ask` puts an input to the application's own rule. */
export type Around = (
  call: Asked,
  ask: (input: unknown) => ToolApprovalStatus | PromiseLike<ToolApprovalStatus>,
) => Promise<ToolApprovalStatus>;

/** Keeps the shape of `own`, since a tool that a table leaves out falls back on its `needsApproval`. */
export function approvalsThrough(around: Around, own: Approvals | undefined): Approvals | undefined {
  if (typeof own === "function") {
    return ({ toolCall, ...rest }) =>
      around(toolCall, (input) => own({ ...rest, toolCall: { ...toolCall, input } }));
  }
  const table: Exclude<Approvals, (...args: never) => unknown> = {};
  for (const [toolName, rule] of Object.entries(own ?? {})) {
    if (!rule) continue;
    table[toolName] = (input, call) =>
      around({ toolName, toolCallId: call.toolCallId, input }, async (values) =>
        typeof rule === "function" ? rule(values as never, call) : rule,
      );
  }
  return table;
}
