/** The parts of a JSON Schema, and which of them apply to a value. A schema may be a server's careless text. */
import { Ajv2020 } from "ajv/dist/2020.js";
import { isLarge, isObject, mapItems } from "../json.js";
import type { Json } from "../types.js";

/** A part of the schema, as a reference such as `#/properties/id`. */
export type Place = string;

// These say nothing of how a value is read, so one that is malformed is left to the server.
const DISPENSABLE =
  /^(pattern|required|title|description|examples|deprecated|\$id|\$comment|(exclusiveM|m)(in|ax)\w+)$/;
const MOST_MENDED = 100;
const metaSchema = new Ajv2020({ validateFormats: false });

export const under = (place: Place, ...steps: (string | number)[]): Place =>
  [
    place,
    ...steps.map((step) => encodeURIComponent(`${step}`.replaceAll("~", "~0").replaceAll("/", "~1"))),
  ].join("/");

export class Places {
  readonly #schema: Json;
  readonly #ajv = new Ajv2020({
    strict: false,
    logger: false,
    meta: false,
    validateSchema: false,
    validateFormats: false,
    ownProperties: true,
    multipleOfPrecision: 6, // so that 19.99 is a multiple of 0.01
    code: { regExp: Object.assign((source: string) => patternOf(source), { code: "" }) },
  }).removeKeyword("id");

  constructor(schema: object) {
    const { $schema: _, $id, ...rest } = schema as Json;
    const local = (key: string, value: unknown) => {
      const [base, pointer = ""] = key === "$ref" && typeof value === "string" ? value.split("#") : [];
      return base && base === $id ? `#${pointer}` : value;
    };
    this.#schema = JSON.parse(JSON.stringify(rest, local));
    for (let mended = 0; !metaSchema.validateSchema(this.#schema); mended++) {
      const [, place = "", keyword = ""] =
        /^(.*)\/(.*)$/.exec(metaSchema.errors?.[0]?.instancePath ?? "") ?? [];
      const isMended = !place.endsWith("/properties") && mend(this.at(`#${encodeURI(place)}`), keyword);
      if (!isMended || mended >= MOST_MENDED) throw new TypeError("it is no JSON Schema");
    }
    this.#ajv.addSchema(JSON.parse(JSON.stringify(this.#schema, withoutAjvKeywords)), "tool");
  }

  /** A schema that is just `true` or `false` has no keywords. */
  at(place: Place): Json {
    const steps = decodeURIComponent(place).split("/").slice(1);
    const read = (part: unknown, step: string) =>
      (part as Json)[step.replaceAll("~1", "/").replaceAll("~0", "~")];
    const part = steps.reduce(read, this.#schema);
    return isObject(part) ? part : {};
  }

  /** The first rule that the value breaks. It never quotes the value, which may be secret. */
  fault(place: Place, value: unknown) {
    const fits = this.#ajv.getSchema(`tool${place}`);
    if (!fits) throw new TypeError("no such part");
    return fits(rounded(value)) ? undefined : fits.errors?.at(-1);
  }

  /** The places, and all that they lead to for this value, through references and branches. */
  applying(places: Place[], value: unknown): Place[] {
    const found = new Set(places);
    for (const place of found) {
      const { all, choices } = this.branches(place, value);
      for (const branch of [...all, ...choices]) found.add(branch);
    }
    return [...found];
  }

  /** Those that hold together, and the alternatives that the value fits. */
  branches(place: Place, value: unknown): { all: Place[]; choices: Place[] } {
    const part = this.at(place);
    const listed = (keyword: string) =>
      Object.keys(part[keyword] ?? []).map((key) => under(place, keyword, key));
    const all = listed("allOf");
    if (typeof part.$ref === "string") all.push(this.#target(part.$ref));
    if ("if" in part) {
      const taken = this.fault(under(place, "if"), value) ? "else" : "then";
      if (taken in part) all.push(under(place, taken));
    }
    for (const name of Object.keys(part.dependentSchemas ?? {})) {
      if (isObject(value) && Object.hasOwn(value, name)) all.push(under(place, "dependentSchemas", name));
    }
    return {
      all,
      choices: [...listed("anyOf"), ...listed("oneOf")].filter((each) => !this.fault(each, value)),
    };
  }

  ofField(place: Place, name: string): Place[] {
    const part = this.at(place);
    const patterns = Object.keys(part.patternProperties ?? {}).filter((each) => patternOf(each).test(name));
    const own = patterns.map((pattern) => under(place, "patternProperties", pattern));
    if (Object.hasOwn(part.properties ?? {}, name)) own.push(under(place, "properties", name));
    return own.length > 0 ? own : this.ofKeyword(place, "additionalProperties");
  }

  ofItem(place: Place, index: number): Place[] {
    const isListed = index in Object(this.at(place).prefixItems);
    return isListed ? [under(place, "prefixItems", index)] : this.ofKeyword(place, "items");
  }

  ofKeyword(place: Place, keyword: string): Place[] {
    return keyword in this.at(place) ? [under(place, keyword)] : [];
  }

  #target(reference: string): Place {
    const [base = "", pointer = ""] = reference.split("#");
    if (base === "" && /^(\/|$)/.test(pointer)) return `#${pointer}`;
    const [keyword, name] = pointer ? ["$anchor", pointer] : ["$id", base];
    const named = (part: unknown, place: Place): Place[] =>
      Object.entries(typeof part === "object" ? (part ?? {}) : {}).flatMap(([key, item]) =>
        key === keyword && item === name ? [place] : named(item, under(place, key)),
      );
    const [found] = named(this.#schema, "#");
    if (!found) throw new TypeError("a reference leads outside the schema");
    return found;
  }
}

/** Rewrites a malformed keyword, if its meaning is plain or does not matter. */
function mend(part: Json, keyword: string): boolean {
  if (keyword === "items" && Array.isArray(part.items)) {
    // A tuple, as older drafts write it.
    Object.assign(part, { prefixItems: part.items, items: part.additionalItems ?? true });
    return true;
  }
  return (DISPENSABLE.test(keyword) || (keyword === "type" && part.type === "any")) && delete part[keyword];
}

/** With `$async` Ajv would answer with a promise, and it refuses a `nullable` that has no type. */
function withoutAjvKeywords(this: Json, key: string, value: unknown): unknown {
  const isAjvs = key === "$async" || (key === "nullable" && !this.type);
  return isAjvs && typeof value === "boolean" ? undefined : value;
}

/** A pattern in another language's syntax is left to the server. */
function patternOf(source: string): RegExp {
  try {
    return new RegExp(source, "u");
  } catch {
    return /(?:)/;
  }
}

const rounded = (value: unknown): unknown => (isLarge(value) ? Number(`${value}`) : mapItems(value, rounded));
