export type { Actor } from "./acting.js";
export type { GuardOptions, Permit } from "./calls.js";
export { type Applying, Client } from "./client.js";
export { currentPermit, guard } from "./enforce.js";
export {
  ApprovalRequired,
  Denied,
  InvalidInput,
  NarrowgateError,
  Refused,
  TimedOut,
  Unavailable,
  Unrecorded,
} from "./errors.js";
export type { components, paths } from "./generated/openapi.js";
export type { ClientOptions } from "./service.js";
export type { Approval, Body, Claims, CredentialBinding, Decision, Task } from "./types.js";
