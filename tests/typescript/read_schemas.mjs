// Reads each pair of a schema and arguments on standard input, as the adapter does. See test_schemas.py.
import { text } from "node:stream/consumers";
import { bySchema } from "../node_modules/narrowgate/dist/ai/schemas.js";
import { parse, stringify } from "../node_modules/narrowgate/dist/json.js";

function read([schema, args]) {
  try {
    return bySchema(schema, args);
  } catch {
    return "refused";
  }
}

console.log(stringify(parse(await text(process.stdin)).map(read)));
