/** From the text that a model writes to the values that its tool gets, which are what the gate sees. */
import type { Schema } from "ai";
import { isNumber } from "lossless-json";
import { exactNumber, isLarge, isObject, mapItems, parse, stringify } from "../json.js";
import { type Arguments, bySchema } from "./schemas.js";

/** The SDK would round a large number, and cannot send a bigint. So in messages it is `{ $number: digits }`. */
export function withNumbersKept<Call extends { input: string }>(call: Call): Call {
  const keep = (value: unknown): unknown =>
    isLarge(value) ? { $number: `${value}` } : mapItems(value, keep);
  try {
    return { ...call, input: stringify(keep(parse(call.input))) };
  } catch {
    return call; // the SDK reports broken JSON
  }
}

function withNumbers(value: unknown): unknown {
  const digits = isObject(value) && Object.keys(value).length === 1 && value.$number;
  const number = typeof digits === "string" && isNumber(digits) && exactNumber(digits);
  return isLarge(number) ? number : mapItems(value, withNumbers);
}

export type Refine = (input: unknown) => unknown;

/** After the tool's own defaults and conversions, and then `refine`. Throws what the model is to be told. */
export async function validated(schema: Schema, input: unknown, refine?: Refine): Promise<Arguments> {
  const exact = withNumbers(input);
  if (!schema.validate) {
    const checked = bySchema(await schema.jsonSchema, exact);
    return refine ? bySchema(await schema.jsonSchema, await refine(checked.sent ?? checked.args)) : checked;
  }
  const result = await schema.validate(exact);
  if (!result.success) throw result.error;
  return { args: refine ? await refine(result.value) : result.value };
}

const MOST_HELD = 1000;
const held = new Map<string, Arguments>();

/** A default such as a new id differs at each validation, so a call that waits keeps the values it had. */
export function hold(call: string, args: Arguments): void {
  held.set(call, args);
  if (held.size > MOST_HELD) held.delete(held.keys().next().value as string);
}

export function takeHeld(call: string): Arguments | undefined {
  const args = held.get(call);
  held.delete(call);
  return args;
}
