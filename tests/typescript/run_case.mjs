// Runs the steps of a case, given on standard input, and prints what came of each. See test_cases.py.
import { text } from "node:stream/consumers";
import { parse, parseNumberAndBigInt, stringify } from "lossless-json";
import { Denied, guard, NarrowgateError, TimedOut } from "narrowgate";
import { gate, reviewer } from "./support.mjs";

const { task, steps } = parse(await text(process.stdin), null, parseNumberAndBigInt);

function behave({ does, returns }, args, permit) {
  if (does === "throw unsent") permit.sent = false;
  if (does === "throw answered" || does === "return error") permit.isError = true;
  if (does === "throw disk") throw Object.assign(new Error("no such file"), { code: "ENOENT" });
  if (does?.startsWith("throw")) throw new Error(`it broke with ${permit.credential}`);
  if (does === "echo") return args;
  if (does === "hang") return new Promise(() => {});
  if (does === "return error") return "error";
  if (does === "return secret") return { token: permit.credential };
  if (does === "return stream") return { rows: [1].values() };
  return returns;
}

function described(error) {
  if (error instanceof Denied) return { error: error.ran ? "Withheld" : "Denied", reason: error.reason };
  if (error instanceof TimedOut) return { error: "timeout" };
  return { error: error instanceof NarrowgateError ? error.name : "own" };
}

const seen = [];
let approval_id;
for (const step of steps) {
  if (step.answer) await reviewer.resolve({ approval_id, decision: step.answer });
  let ran = false;
  const tool = (args, permit) => {
    ran = true;
    return behave(step, args, permit);
  };
  const call = guard(step.call, tool, {
    constraints: step.cuts && { max_results: (found, most) => found.slice(0, most) },
    credentials: "secret" in step ? () => step.secret : undefined,
  });
  try {
    seen.push({ result: await gate.acting({ subject: "agent:desk", task }, () => call(step.args)), ran });
  } catch (error) {
    approval_id = error.approval_id;
    seen.push({ ...described(error), ran });
  }
}
console.log(stringify(seen));
