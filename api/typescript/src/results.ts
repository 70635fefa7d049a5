/** Reading a tool's result for policy: as text, for a secret, and for the fields that vouch. */
import { stringify } from "lossless-json";
import { defaultPasswords, limits } from "./generated/constants.js";
import { isLarge } from "./json.js";

// As in api/enforce/secrets.py. tests/typescript/test_secrets.py holds the two together.
const LONGEST_WORD = 16;
const DEFAULT_PASSWORD = new RegExp(`^(?:${defaultPasswords})$`, "i");
const AS_A_PASSWORD = String.raw`(?:pass(?:word|wd)?|pwd|secret|token|key|bearer)(?:[\\"']*\s?[=:]\s?| is | )[\\"']*`;
const WORD_START = String.raw`(?:(?<![\p{L}\p{N}])|(?<=\\[nrt]|%[0-9A-F]{2}))`;
const WORD_END = String.raw`(?![\p{L}\p{N}])`;

/** As output rules read it, or undefined if some of it is yet to come or has no end. */
export function textOf(result: unknown): string | undefined {
  if (typeof result === "string") return result.toWellFormed();
  try {
    // Spaced as Python's guard spaces it, so that one rule serves both.
    const lines = stringify(result, (_, value) => readable(value), 1) ?? "null";
    return lines.replace(/(,?)\n */g, (_, comma) => comma && ", ");
  } catch {
    return undefined;
  }
}

/** With what JSON shows of it, as a model gets that, and what JSON would leave out. */
function readable(value: unknown): unknown {
  if (typeof value !== "object" || value === null) return value;
  if (value instanceof Uint8Array || value instanceof ArrayBuffer) return new TextDecoder().decode(value);
  const hidden = hiddenIn(value);
  if (!hidden) return value;
  const { toJSON } = value as { toJSON?: unknown };
  if (typeof toJSON === "function") return [hidden, toJSON.call(value)];
  const hasFields = Object.keys(value).length > 0 && !(value instanceof Error || ArrayBuffer.isView(value));
  return hasFields ? [hidden, { ...value }] : hidden;
}

function hiddenIn(value: object): object | undefined {
  if (value instanceof Map) return Object.fromEntries(value);
  if (value instanceof Error) return { ...value, message: value.message, cause: value.cause };
  const methods = [Symbol.asyncIterator, "next", "then", "arrayBuffer"];
  if (methods.some((name) => typeof Reflect.get(value, name) === "function")) throw new TypeError("a stream");
  const isCollection = Symbol.iterator in value && !(Array.isArray(value) || value instanceof String);
  return isCollection ? [...(value as Iterable<unknown>)] : undefined;
}

/** A secret that may be a word counts only where it stands alone, and one like `postgres` only as a password. */
export function shows(text: string, secret: string): boolean {
  if (DEFAULT_PASSWORD.test(secret)) {
    const found = text.matchAll(
      new RegExp(`(?:${AS_A_PASSWORD}|:(?=${secret}@))(?=(${secret})${WORD_END})`, "giu"),
    );
    return [...found].some(([, word]) => word === secret);
  }
  const inJson = JSON.stringify(secret).slice(1, -1);
  const inAscii = inJson.replace(
    /[^ -~]/g,
    (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
  if ([...secret].length <= LONGEST_WORD && /^(\p{L}+|\p{N}+)$/u.test(secret)) {
    return new RegExp(`${WORD_START}(?:${secret}|${inAscii.replaceAll("\\", "\\\\")})${WORD_END}`, "u").test(
      text,
    );
  }
  return [secret, inJson, inAscii].some((form) => text.includes(form));
}

/** JSON that vouches for just what the result does, and holds nothing else of it. */
export function vouchingPart(fields: string[], result: unknown): unknown[] | undefined {
  const cut: unknown[] = [];
  for (const field of fields) {
    const steps = field === "." ? [] : field.split(/(?<!\\)\./).map((step) => step.replaceAll("\\.", "."));
    for (const value of valuesAt(result, steps, 0)) {
      cut.push(steps.reduceRight<unknown>((nested, step) => ({ [step]: nested }), value));
      if (cut.length > limits.RESULT_VALUES) return cut; // one too many, so that the gate says so
    }
  }
  return cut.length > 0 ? cut : undefined;
}

function* valuesAt(value: unknown, steps: string[], depth: number): Iterable<unknown> {
  const [step, ...rest] = steps;
  if (Array.isArray(value) || value instanceof Set) {
    for (const item of depth < limits.ARGUMENT_DEPTH ? value : []) yield* valuesAt(item, steps, depth + 1);
  } else if (step === undefined) {
    const plain = value instanceof URL ? value.href : value;
    if (isNameable(plain)) yield plain;
  } else if (value instanceof Map) {
    yield* valuesAt(value.get(step), rest, depth);
  } else if (typeof value === "object" && value !== null && !isLarge(value)) {
    yield* valuesAt(Reflect.get(value, step), rest, depth);
  }
}

/** Only a whole number, or a text of one line, can be vouched for. */
function isNameable(value: unknown): boolean {
  if (typeof value === "bigint") return BigInt.asIntN(limits.INTEGER_BITS, value) === value;
  if (typeof value !== "string") return Number.isSafeInteger(value);
  return ONE_LINE.test(value);
}

const ONE_LINE = new RegExp(String.raw`^[^\0-\x1f\p{Cs}]{1,${limits.VOUCHED_LENGTH}}$`, "u");
