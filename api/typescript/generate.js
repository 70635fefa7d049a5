// Writes src/generated/ from the service of this checkout: its OpenAPI document, and what both clients share.
import { execFileSync } from "node:child_process";
import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { delimiter, resolve } from "node:path";
import openapiTS, { astToString } from "openapi-typescript";

const PROGRAM = `
import json
from narrowgate.api.enforce.secrets import DEFAULT_PASSWORDS
from narrowgate.api.http.app import Service
from narrowgate.api.wire.operation import OPERATIONS
from narrowgate.graph.base import limits

shared = {
    "limits": {name: n for name, n in vars(limits).items() if name.isupper()},
    "repeatable": [each.path for each in OPERATIONS.values() if each.is_repeatable],
    "withRequestId": [each.path for each in OPERATIONS.values() if "request_id" in each.signature.parameters],
    "defaultPasswords": DEFAULT_PASSWORDS,
}
print(json.dumps([Service("").openapi(), shared]))
`;
const env = { ...process.env, PATH: resolve("../../.venv/bin") + delimiter + process.env.PATH };
const [document, shared] = JSON.parse(execFileSync("python3", ["-c", PROGRAM], { env, maxBuffer: 2 ** 26 }));
const constants = Object.entries({ ...shared, constraintSchema: document.components.schemas.Constraint });

rmSync("dist", { recursive: true, force: true }); // or a file that is gone would still be packed
mkdirSync("src/generated", { recursive: true });
writeFileSync("src/generated/openapi.ts", astToString(await openapiTS(document)));
writeFileSync(
  "src/generated/constants.ts",
  constants.map(([name, value]) => `export const ${name} = ${JSON.stringify(value)};\n`).join(""),
);
