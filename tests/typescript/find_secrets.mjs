// Says of each pair of a text and a secret on standard input whether one shows the other. See test_secrets.py.
import { json } from "node:stream/consumers";
import { shows } from "../node_modules/narrowgate/dist/results.js";

console.log(JSON.stringify((await json(process.stdin)).map(([text, secret]) => shows(text, secret))));
