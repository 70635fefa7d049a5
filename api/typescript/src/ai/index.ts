export { guarded } from "./guarded.js";
export { type HandoffOptions, handoff } from "./handoff.js";
export { resumed, type Waiting, waitingFor } from "./pauses.js";
export { scripted } from "./scripted.js";
