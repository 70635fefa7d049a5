// Only type-checked: what must compile, and what must not.
import { generateText, isStepCount, Output, streamText, ToolLoopAgent, tool } from "ai";
import { Client, guard } from "narrowgate";
import { guarded, handoff, scripted } from "narrowgate/ai";
import { z } from "zod";

const gate = new Client("http://127.0.0.1:8700", "key");
const call = { subject: "agent:a", action: "refund", args: { id: 2n ** 64n }, facts: { any: [1] } };
await gate.check(call, (decision) => decision.args.id);
await gate.startTask({
  scope: [{ actions: "pay", args: { to: { each: { glob: ["*"] } }, n: { max: 1n } } }],
});
// @ts-expect-error: there is no decision to test
await gate.check(call);
// @ts-expect-error: no such field
await gate.startTask({ scopes: "*" });

export const sum: number = await guard("add", ({ a }: { a: number }) => a + 1)({ a: 1 });
export const now: string = await guard("now", async () => "noon")();

const tools = { add: tool({ inputSchema: z.object({ a: z.number() }), execute: ({ a }) => a + 1 }) };
const result = await generateText(guarded({ model: scripted(), tools, prompt: "Add." }));
export const output: number | undefined = result.staticToolResults[0]?.output;
await generateText(
  guarded({
    model: scripted(),
    tools,
    messages: [{ role: "user", content: "Add." }],
    toolChoice: "required",
    onStepEnd: (step) => console.log(step.text),
  }),
);
streamText(
  guarded({
    model: scripted(),
    tools,
    prompt: "Add.",
    stopWhen: isStepCount(3),
    onChunk: ({ chunk }) => console.log(chunk.type),
    onEnd: ({ text }) => console.log(text),
  }),
);
const shape = Output.object({ schema: z.object({ sum: z.number() }) });
const shaped = await generateText(guarded({ model: scripted(), prompt: "Add.", output: shape }));
export const total: number = shaped.output.sum;
new ToolLoopAgent({ model: scripted(), tools, prepareCall: (call) => guarded(call, { constraints: {} }) });
new ToolLoopAgent({ model: scripted(), tools, prepareCall: guarded });

const contextSchema = z.object({ region: z.string() });
const local = {
  where: tool({ inputSchema: z.object({}), contextSchema, execute: (_, { context }) => context.region }),
};
const placed = { model: scripted(), tools: local, toolsContext: { where: { region: "eu" } } };
await generateText(
  guarded({
    ...placed,
    prompt: "Where?",
    runtimeContext: { tries: 1 },
    prepareStep: ({ runtimeContext }) => ({ runtimeContext: { tries: runtimeContext.tries + 1 } }),
    toolApproval: { where: "user-approval" },
  }),
);
handoff({ to: "agent:b" }, placed);
new ToolLoopAgent({ ...placed, prepareCall: guarded });

interface Refunding {
  amount: number;
}
export const withAnInterface = (client: Client, args: Refunding) =>
  client.check({ subject: "agent:a", action: "refund", args, facts: args }, () => {});
