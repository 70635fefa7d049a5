/**
 * Arguments as a tool will run them, where all that we have of the tool is its JSON Schema. A server would read
 * the order "0900" as 900, and fill in defaults, after the gate had answered. Python's guard reads a schema alike.
 */
import { isDeepStrictEqual } from "node:util";
import { limits } from "../generated/constants.js";
import { isObject, mapItems } from "../json.js";
import { type Place, Places } from "./places.js";
import { SPELLINGS } from "./spellings.js";

export interface Arguments {
  /** What the gate is asked about. */
  args: unknown;
  /** What the tool gets, if that is less: a server may build an object that is left out from its defaults. */
  sent?: unknown;
}

class Misfit extends Error {
  constructor(path: string[], problem: string | undefined) {
    super(`${path.join(".") || "arguments"}: ${problem}`);
  }
}

const known = new WeakMap<object, Places>();

/** With the defaults at every depth. Throws what the model is to be told. */
export function bySchema(schema: object, given: unknown): Arguments {
  try {
    const places = known.get(schema) ?? new Places(schema);
    known.set(schema, places);
    const fault = places.fault("#", given);
    if (fault) throw new Misfit(fault.instancePath.split("/").slice(1), fault.message);
    const [args, sent] = [true, false].map((implies) =>
      new Filler(places, implies).filled(given, ["#"], [], []),
    );
    return { args, sent };
  } catch (error) {
    throw error instanceof Misfit
      ? error
      : new Error("the tool's schema cannot be applied", { cause: error });
  }
}

class Filler {
  constructor(
    readonly places: Places,
    /** Whether an object that is left out, and may not be null, is filled in too. */
    readonly implies: boolean,
  ) {}

  /** `within` has the fields in whose defaults the value lies; none, if the caller gave it. */
  filled(value: unknown, from: Place[], path: string[], within: string[]): unknown {
    if (from.length === 0 || path.length > limits.ARGUMENT_DEPTH) return value;
    if (!(Array.isArray(value) || isObject(value))) {
      const isSuspect = within.length === 0 && (typeof value === "string" || typeof value === "bigint");
      const problem = isSuspect && from.map((place) => this.#conversion(place, value)).find(Boolean);
      if (problem) throw new Misfit(path, problem);
      return value;
    }
    const applying = this.places.applying(from, value);
    if (Array.isArray(value)) {
      return mapItems(value, (item, index) => {
        const places = applying.flatMap((place) => this.places.ofItem(place, Number(index)));
        return this.filled(item, places, [...path, index], within);
      });
    }
    const ofField = (name: string) => applying.flatMap((place) => this.places.ofField(place, name));
    const ofNames = applying.flatMap((place) => this.places.ofKeyword(place, "propertyNames"));
    const given = Object.entries(value).map(([name, item]) => [
      this.filled(name, ofNames, path, within),
      this.filled(item, ofField(name), [...path, name], within),
    ]);
    const defaults = [
      ...new Set(applying.flatMap((place) => Object.keys(this.places.at(place).properties ?? {}))),
    ]
      .filter((name) => !Object.hasOwn(value, name))
      .map((name) => [name, this.#default(ofField(name), [...path, name], within)])
      .filter(([, found]) => found !== null);
    return Object.fromEntries([...given, ...defaults]);
  }

  /** Null, if there is none. A default of null is no argument. */
  #default(from: Place[], path: string[], outer: string[]): unknown {
    if (outer.includes(from.join())) return null; // a schema that contains itself
    const within = [...outer, from.join()];
    const parts = this.places.applying(from, null).map((place) => this.places.at(place));
    const [first, ...others] = parts.filter((part) => "default" in part).map((part) => part.default);
    if (others.some((other) => !isDeepStrictEqual(other, first))) {
      throw new Misfit(path, "must be given, as the schema has several defaults for it");
    }
    if (first !== undefined) return this.filled(first, from, path, within);
    const isBuilt = (place: Place) => !this.places.fault(place, {}) && this.places.fault(place, null);
    const built = this.implies && from.every(isBuilt) ? this.filled({}, from, path, within) : {};
    return Object.keys(built as object).length > 0 ? built : null;
  }

  /** Why a tool might read this as another value. One alternative that takes it as it is will do. */
  #conversion(place: Place, value: string | bigint): string | undefined {
    const { format, type } = this.places.at(place);
    const spelling = SPELLINGS.get(format);
    if (typeof value === "string" && spelling && !spelling.fits(value)) {
      return `must be written as ${spelling.wording}`;
    }
    if (typeof value === "bigint" && type === "number" && (Number(value) < value || Number(value) > value)) {
      return "has more digits than the tool can read exactly; 15 it always can";
    }
    const { all, choices } = this.places.branches(place, value);
    const problems = (places: Place[]) => places.map((branch) => this.#conversion(branch, value));
    const ofChoices = problems(choices);
    return [...problems(all), ...(ofChoices.every(Boolean) ? ofChoices : [])].find(Boolean);
  }
}
