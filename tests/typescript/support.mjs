import { Client } from "narrowgate";

export const { NARROWGATE_URL: url, NARROWGATE_KEY: key } = process.env;
export const gate = new Client(url, key);
export const reviewer = new Client(url, process.env.NARROWGATE_REVIEWER);

/** A new task of the desk's, as `acting` and the questions take it. */
export async function desk(terms = {}) {
  const { id } = await gate.startTask({ principal: "user:alice", agent: "agent:desk", scope: "*", ...terms });
  return { subject: "agent:desk", task: id };
}

/** A client whose requests go through `change(path, send)`, as through a proxy. */
export function behind(change, options = {}) {
  const proxy = (address, request) =>
    change(new URL(address).pathname, () => fetch(address, request), request);
  return new Client(url, key, { fetch: proxy, ...options });
}
