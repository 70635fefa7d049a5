/** JSON that never rounds a number, and never drops a value in silence. */
import { randomUUID } from "node:crypto";
import * as lossless from "lossless-json";
import { InvalidInput } from "./errors.js";
import { limits } from "./generated/constants.js";
import type { Json } from "./types.js";

/** A number if one can hold it; else a bigint if it is written as a whole number; else a LosslessNumber. */
export function exactNumber(text: string): number | bigint | lossless.LosslessNumber {
  const number = Number(text);
  if (lossless.isInteger(text)) return Number.isSafeInteger(number) ? number : BigInt(text);
  const isExact = Number.isFinite(number) && lossless.compareNumber(String(number), text) === 0;
  return isExact ? number : new lossless.LosslessNumber(text);
}

const ESCAPE_QUOTE_OR_NUMBER = /\\.|"|-?\d[\d.eE+-]*/g;

/** JSON.parse, with large numbers carried past it. The library's parser needs 30 bytes for a byte of text. */
export function parse(text: string): unknown {
  const mark = randomUUID();
  const pieces: string[] = [];
  let [isInString, copied] = [false, 0];
  for (const { 0: token, index } of text.matchAll(ESCAPE_QUOTE_OR_NUMBER)) {
    if (token === '"') isInString = !isInString;
    if (isInString || !lossless.isNumber(token) || !isLarge(exactNumber(token))) continue;
    pieces.push(text.slice(copied, index), `["${mark}","${token}"]`);
    copied = index + token.length;
  }
  return JSON.parse(pieces.join("") + text.slice(copied), (_, value) =>
    Array.isArray(value) && value[0] === mark ? exactNumber(value[1]) : value,
  );
}

export const stringify = (value: unknown): string => lossless.stringify(value) ?? "null";

export function isLarge(value: unknown): value is bigint | lossless.LosslessNumber {
  return typeof value === "bigint" || lossless.isLosslessNumber(value);
}

export function isObject(value: unknown): value is Json {
  if (typeof value !== "object" || value === null) return false;
  const prototype = Object.getPrototypeOf(value);
  return prototype === null || Object.getPrototypeOf(prototype) === null; // also that of another realm
}

export function mapItems(value: unknown, change: (item: unknown, key: string) => unknown): unknown {
  if (Array.isArray(value)) return Array.from(value, (item, index) => change(item, String(index)));
  if (!isObject(value)) return value;
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, change(item, key)]));
}

/** A private copy, whose JSON holds all that it does. The errors never quote a value, which may be secret. */
export function copyOf<T>(value: T, depth = 0): T {
  if (depth > limits.FILE_DEPTH) throw new InvalidInput("a value is nested too deeply, or holds itself");
  if (value === undefined || value === null || typeof value === "boolean" || typeof value === "bigint") {
    return value;
  }
  if (typeof value === "string") return wellFormed(value) as T;
  if (typeof value === "number") {
    if (Number.isFinite(value)) return value;
    throw new InvalidInput("a number is not finite");
  }
  if (lossless.isLosslessNumber(value)) return new lossless.LosslessNumber(String(value)) as T;
  if (value instanceof Date && Number.isFinite(value.getTime())) return new Date(value) as T;
  if (value instanceof URL) return new URL(value) as T;
  if (!(Array.isArray(value) || isObject(value))) {
    throw new InvalidInput(`a value of type ${value.constructor?.name} is not JSON`);
  }
  return mapItems(value, (item, key) => {
    wellFormed(key);
    return copyOf(item, depth + 1);
  }) as T;
}

function wellFormed(text: string): string {
  if (text.isWellFormed()) return text;
  throw new InvalidInput("a string is not valid Unicode");
}
