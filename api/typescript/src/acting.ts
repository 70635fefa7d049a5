/** Who calls, in which task and at which service. It follows `await`. */
import { AsyncLocalStorage } from "node:async_hooks";
import { InvalidInput } from "./errors.js";
import type { Service } from "./service.js";
import type { Json, Task } from "./types.js";

export interface Actor {
  subject: string;
  task?: string | Task | null;
  facts?: Json;
  trace_id?: string;
}

export interface Acting extends Actor {
  service: Service;
  task?: string;
}

const storage = new AsyncLocalStorage<Acting>();

export const actAs = <T>(acting: Acting, work: () => T): T => storage.run(acting, work);

export function currentActing(): Acting {
  const acting = storage.getStore();
  if (acting) return acting;
  throw new InvalidInput("what is guarded runs only inside gate.acting({ subject, task }, () => ...)");
}
