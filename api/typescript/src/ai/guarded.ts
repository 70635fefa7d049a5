/** The gate inside the SDK's loop: in its tools, before each step, and around its model. */
import {
  asSchema,
  gateway,
  generateText,
  isStepCount,
  type JSONSchema7,
  jsonSchema,
  type LanguageModel,
  type ModelMessage,
  type Output,
  type PrepareStepFunction,
  type StopCondition,
  type streamText,
  type Tool,
  type ToolCallRepairFunction,
  type ToolSet,
  wrapLanguageModel,
} from "ai";
import { type Acting, actAs, currentActing } from "../acting.js";
import type { GuardOptions } from "../calls.js";
import { toolsOf } from "../client.js";
import { guardOptions } from "../enforce.js";
import { ApprovalRequired, InvalidInput, Refused, Unavailable, Unrecorded } from "../errors.js";
import { stringify } from "../json.js";
import { type Approvals, type Around, approvalsThrough } from "./approvals.js";
import { Conversation } from "./conversation.js";
import { HANDOFF, type Handoff, type Work } from "./handoff.js";
import { hold, type Refine, takeHeld, validated, withNumbersKept } from "./inputs.js";
import type { Content, Model, Request, StreamPart, ToolCall } from "./models.js";
import { callOf, firstId, isRepeat, Paused, partsOf, pauseOf, repeatOf, withoutRepeats } from "./pauses.js";
import type { Arguments } from "./schemas.js";
import { modelSaying } from "./scripted.js";
import { demandGuardable, type Execution, modelOutput, runTool } from "./tools.js";

const SUB_AGENT_STEPS = 20; // as for the SDK's own agents

type Context = Record<string, unknown>;
type Generating<Tools extends ToolSet, Shared extends Context, Out extends Output.Output> = Parameters<
  typeof generateText<Tools, Shared, Out>
>[0];
type Streaming<Tools extends ToolSet, Shared extends Context, Out extends Output.Output> = Parameters<
  typeof streamText<Tools, Shared, Out>
>[0];
type Step = Parameters<PrepareStepFunction<ToolSet>>[0];
type AnyTool = Tool & { [HANDOFF]?: Handoff };

interface Loop {
  tools?: Record<string, AnyTool>;
  prepareStep?: PrepareStepFunction<ToolSet>;
  toolApproval?: Approvals;
  experimental_refineToolInput?: Record<string, Refine | undefined>;
  repairToolCall?: ToolCallRepairFunction<ToolSet>;
  experimental_repairToolCall?: ToolCallRepairFunction<ToolSet>;
  stopWhen?: StopCondition<ToolSet> | StopCondition<ToolSet>[];
}

/**
 * The options of one `generateText` or `streamText`, with the agent guarded as the subject of `acting`.
 * For a `ToolLoopAgent`, pass it as `prepareCall`.
 */
export function guarded<
  Tools extends ToolSet,
  Shared extends Context = Context,
  Out extends Output.Output = Output.Output<string, string>,
>(
  settings: Generating<Tools, Shared, Out> &
    Omit<Streaming<Tools, Shared, Out>, keyof Generating<Tools, Shared, Out>>,
  options?: GuardOptions,
): typeof settings;
export function guarded<Settings extends { model: LanguageModel }>(
  settings: Settings,
  options?: GuardOptions,
): Settings;
export function guarded(settings: object, options: GuardOptions = {}): object {
  const run = new Run(currentActing(), settings as Loop, guardOptions(options));
  return {
    ...settings,
    tools: run.tools,
    prepareStep: run.prepareStep,
    stopWhen: run.stopWhen,
    repairToolCall: run.repair,
    toolApproval: approvalsThrough(run.approval, run.loop.toolApproval),
    experimental_refineToolInput: undefined, // it is part of each tool's validation
  };
}

class Run {
  readonly tools: Record<string, Tool>;
  readonly #conversation: Conversation;
  /** By the object that the SDK holds, so that a tool's validation runs once. */
  readonly #validated = new WeakMap<object, Arguments>();
  /** Of our tools, to tell them from any that were added afterwards. */
  readonly #schemas = new WeakSet<object>();
  /** Before the first step, calls can only be resumed. */
  #step: Step | undefined;
  /** How many messages the SDK gives to the tools of this step. */
  #messageCount: number | undefined;
  /** The calls to repeat in the next step, and those that this step repeats. */
  readonly #repeats: ToolCall[] = [];
  #repeating: ToolCall[] = [];
  /** The SDK would hand any tool's error to the model, and go on. */
  #fatal: Error | undefined;

  constructor(
    readonly acting: Acting,
    readonly loop: Loop,
    readonly options: GuardOptions,
  ) {
    this.#conversation = new Conversation(acting);
    const tools = Object.entries(loop.tools ?? {});
    this.tools = Object.fromEntries(tools.map(([name, tool]) => [name, this.#guard(name, tool)]));
  }

  readonly stopWhen: StopCondition<ToolSet> = async (state) => {
    if (this.#fatal || this.#repeats.length > 0) return false;
    const conditions = [this.loop.stopWhen ?? isStepCount(1)].flat();
    return (await Promise.all(conditions.map((isMet) => isMet(state)))).includes(true);
  };

  readonly prepareStep: PrepareStepFunction<ToolSet> = async (step) => {
    if (this.#fatal) throw this.#fatal;
    // A step that steering interrupts is prepared again, with the same list of steps.
    if (this.#step && step.stepNumber === 0 && step.steps !== this.#step.steps) throw usedTwice();
    if (step.stepNumber !== this.#step?.stepNumber) this.#repeating = this.#repeats.splice(0);
    this.#step = step;
    await this.#conversation.open(step.initialMessages);
    await this.#conversation.noteSteering(step.experimental_steeringMessages ?? []);
    const prepared = await (this.#repeating.length > 0 ? this.#pausing(step) : this.#asking(step));
    this.#messageCount = prepared.messages.length;
    return prepared;
  };

  async #pausing(step: Step) {
    await this.#conversation.note("calls", idsOf(this.#repeating));
    return {
      model: modelSaying(() => this.#repeating),
      messages: withoutRepeats(step.messages),
      toolChoice: "auto" as const,
      activeTools: Object.keys(this.tools),
    };
  }

  async #asking(step: Step) {
    const messages = withoutRepeats(step.messages);
    const own = await this.loop.prepareStep?.({ ...step, messages });
    await this.#conversation.noteResults([...step.messages, ...(own?.messages ?? [])]);
    // The application may have built its own from `initialMessages`, which has the repeats.
    const chosen = withoutRepeats(own?.messages ?? messages);
    return { ...own, messages: chosen, model: this.#watched(own?.model ?? step.model) };
  }

  readonly approval: Around = async ({ toolName, toolCallId, input }, ask) => {
    if (idsOf(this.#repeating).includes(toolCallId)) return "user-approval";
    return ask(Object.hasOwn(this.tools, toolName) ? await this.#valuesOf(toolName, input) : input);
  };

  readonly repair: ToolCallRepairFunction<ToolSet> = async (broken) => {
    const repaired = await (this.loop.repairToolCall ?? this.loop.experimental_repairToolCall)?.(broken);
    return repaired ? withNumbersKept(repaired) : null;
  };

  #watched(model: LanguageModel): Model {
    const found =
      typeof model === "string"
        ? (globalThis.AI_SDK_DEFAULT_PROVIDER ?? gateway).languageModel(model)
        : model;
    return wrapLanguageModel({
      model: found,
      middleware: {
        transformParams: ({ params }) => this.#withUsableTools(params),
        wrapGenerate: async ({ doGenerate }) => {
          const result = await doGenerate();
          return { ...result, content: await this.#heard(result.content) };
        },
        wrapStream: async ({ doStream }) => {
          const result = await doStream();
          const listener = new TransformStream<StreamPart, StreamPart>({
            transform: async (part, stream) => {
              for (const heard of await this.#heard([part])) stream.enqueue(heard);
            },
          });
          return { ...result, stream: result.stream.pipeThrough(listener) };
        },
      },
    });
  }

  /** Hides tools from the request alone, so that a call to one still reaches the gate's log. */
  async #withUsableTools(request: Request): Promise<Request> {
    const { service, subject, task } = this.acting;
    if (Object.values(request.providerOptions ?? {}).some((own) => Object(own?.mcpServers).length > 0)) {
      throw new InvalidInput("a provider's mcpServers would bypass the gate; give their tools to guarded()");
    }
    const usable = new Set(await toolsOf(service, { subject, task }));
    const tools: NonNullable<Request["tools"]> = [];
    for (const tool of request.tools ?? []) {
      if (tool.type === "function" ? !this.#schemas.has(tool.inputSchema) : !this.tools[tool.name]) {
        throw new InvalidInput(`the tool ${tool.name} would bypass the gate; give it to guarded()`);
      }
      const route = this.loop.tools?.[tool.name]?.[HANDOFF];
      const inputSchema = await route?.schema(this.acting);
      if (inputSchema && tool.type === "function") tools.push({ ...tool, inputSchema });
      else if (!route && usable.has(tool.name)) tools.push(tool);
    }
    return tools.length > 0 ? { ...request, tools } : { ...request, tools: undefined, toolChoice: undefined };
  }

  async #heard<Part extends Content | StreamPart>(parts: Part[]): Promise<Part[]> {
    const all = parts as (Content | StreamPart)[];
    const calls = all.filter((part) => part.type === "tool-call");
    const ours = idsOf(calls.filter(({ providerExecuted }) => !providerExecuted));
    // What a provider ran or looked up by itself has come from outside the run.
    const theirs = idsOf(calls.filter(({ providerExecuted }) => providerExecuted));
    if (all.some(hasSource)) theirs.push("a provider's source");
    await this.#conversation.note("results", theirs);
    await this.#conversation.note("calls", ours);
    return parts.map((part) =>
      part.type === "tool-call" ? (withNumbersKept(part as ToolCall) as Part) : part,
    );
  }

  async #argsOf(name: string, input: unknown): Promise<Arguments> {
    const { tools, experimental_refineToolInput: refiners = {} } = this.loop;
    const refine = Object.hasOwn(refiners, name) ? refiners[name] : undefined;
    return (
      this.#validated.get(Object(input)) ?? validated(asSchema(tools?.[name]?.inputSchema), input, refine)
    );
  }

  /** What the tool gets, and so what the application's callbacks are shown. */
  async #valuesOf(name: string, input: unknown): Promise<unknown> {
    const { args, sent = args } = await this.#argsOf(name, input);
    return sent;
  }

  #guard(name: string, tool: Tool): Tool {
    demandGuardable(name, tool);
    const { needsApproval, onInputAvailable, toModelOutput } = tool;
    const schema = asSchema(tool.inputSchema);
    const valuesOf = (input: unknown) => this.#valuesOf(name, input);
    const ownSchema = async (): Promise<JSONSchema7> => {
      const copy = { ...(await schema.jsonSchema) };
      this.#schemas.add(copy);
      return copy;
    };
    // The SDK keeps what the model wrote, which is JSON and so is the same after a restart.
    const validate = async (value: unknown) => {
      this.#validated.set(Object(value), await this.#argsOf(name, value));
      return { success: true as const, value };
    };
    return {
      // Without its symbols, by which the SDK knows tools whose `execute` it replaces with its own.
      ...Object.fromEntries(Object.entries(tool)),
      inputSchema: jsonSchema(ownSchema, { validate }),
      needsApproval: async (input, call) =>
        isRepeat(call.toolCallId) ||
        (typeof needsApproval === "function"
          ? needsApproval(await valuesOf(input), call)
          : Boolean(needsApproval)),
      onInputAvailable: async (call) => {
        if (!isRepeat(call.toolCallId))
          await onInputAvailable?.({ ...call, input: await valuesOf(call.input) });
      },
      execute: async (input, call) => this.#execute(name, input, await this.#argsOf(name, input), call),
      toModelOutput: async (result) =>
        toModelOutput
          ? toModelOutput({ ...result, input: await valuesOf(result.input) })
          : modelOutput(result.output),
    } as Tool;
  }

  async #execute(action: string, input: unknown, fresh: Arguments, options: Execution) {
    const { toolCallId: id, messages } = options;
    const tool = this.loop.tools?.[action] as AnyTool;
    const pause = pauseOf(messages, id);
    // The approval's id keeps one person's values from another's call, whatever ids their provider gives.
    const nameUnder = (approvalId: unknown) => stringify([approvalId, action, firstId(id), input]);
    const values = takeHeld(nameUnder(pause?.waiting[0]?.approval_id)) ?? fresh;
    try {
      this.#demandOwn(id, messages);
      if (isRepeat(id) && !callOf(messages, firstId(id))) {
        // The model would never hear of the result, and might make the call again.
        throw new InvalidInput(`${action} cannot go on: save the messages whole, from responseMessages`);
      }
      await this.#conversation.open(messages);
      const route = tool[HANDOFF];
      const call = { ...this.options, acting: this.acting, action, ...values };
      options.abortSignal?.throwIfAborted(); // else it would use up its approval, and not run
      if (!route) return await runTool(tool, call, options);
      if (isRepeat(id) && !pause?.messages) {
        // To start the sub-agent afresh would repeat what it did before it paused.
        throw new InvalidInput(`${action} cannot go on: save the messages whole, with their providerOptions`);
      }
      return await route.run(this.acting, values.args, pause, workOf(route, options));
    } catch (error) {
      if (error instanceof Paused) {
        this.#repeats.push(repeatOf(id, action, input, error.pause));
      } else if (error instanceof ApprovalRequired && error.approval_id && error.decision.action === action) {
        const waiting = [{ approval_id: error.approval_id, action, message: error.decision.message }];
        this.#repeats.push(repeatOf(id, action, input, { waiting }));
        hold(nameUnder(error.approval_id), values);
      } else if (isFatal(error) && (!this.#fatal || error instanceof Unrecorded)) {
        this.#fatal = error; // of calls side by side, a write in doubt is the one to hear of
      }
      throw error;
    }
  }

  /** A call is of this step, or is being resumed. Any other would run in a task that may not be its own. */
  #demandOwn(id: string, messages: ModelMessage[]): void {
    const isResumed = partsOf(messages.slice(-1)).some(({ type }) => type === "tool-approval-response");
    const isOfStep = this.#messageCount === messages.length && !isRepeat(id);
    if (!(this.#step ? isOfStep : isResumed)) throw usedTwice();
  }
}

function workOf({ settings, options }: Handoff, call: Execution): Work {
  const { abortSignal, experimental_sandbox } = call;
  return (child, messages) =>
    actAs(child, async () => {
      const given = {
        experimental_sandbox,
        stopWhen: isStepCount(SUB_AGENT_STEPS),
        ...settings,
        messages,
        abortSignal,
      };
      const { text, responseMessages } = await generateText(guarded(given, options));
      return { text, said: responseMessages };
    });
}

/** The gate is lost, or the program is wrong. No model can mend either. */
function isFatal(error: unknown): error is Error {
  if (error instanceof Refused) return error.reason === "unauthenticated" || error.reason === "forbidden";
  return error instanceof Unavailable || error instanceof InvalidInput;
}

function usedTwice(): Error {
  return new InvalidInput(
    "what guarded() returns serves one run, as it is; call it anew with all the options",
  );
}

function hasSource(part: Content | StreamPart): boolean {
  return part.type === "source" || ("citations" in part && Boolean(part.citations?.length));
}

function idsOf(calls: ToolCall[]): string[] {
  return calls.map(({ toolCallId }) => toolCallId);
}
