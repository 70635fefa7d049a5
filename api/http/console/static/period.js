// The form of a question about a period. Its fields are in the address, so an answer can be shared.

import { call, may } from "./api.js";
import { fill, h } from "./dom.js";
import { form, input, note, time } from "./parts.js";
import { go } from "./places.js";
import { zone } from "./words.js";

export function periodFields(params) {
  const moment = (label, key) =>
    input(`${label} (${zone})`, key, toLocal(params[key]), { type: "datetime-local" });
  return [moment("From", "since"), moment("Before", "until")];
}

/** What a form gave, with its times in UTC. One that was not edited keeps its seconds. */
export function inUtc(given, params) {
  const utc = (key) => given[key]
    && (given[key] === toLocal(params[key]) ? params[key] : new Date(given[key]).toISOString());
  return { ...given, since: utc("since"), until: utc("until") };
}

export function periodForm(page, params, ...fields) {
  return form("card", (given) => go(page, inUtc(given, params)),
    h("div.filters", fields, periodFields(params), h("div.actions", h("button.primary", "Show"))));
}

/** Says where the period reaches into the archive, as a silent gap would read as a time when nothing happened. */
export function archivedNote({ since }) {
  const place = h("div");
  const show = ({ before }) => before && !(new Date(since) >= new Date(before))
    && fill(place, note("What ended before ", time(before), " was archived, and is left out here."));
  if (may("archived")) call("archived").then(show, () => {}); // the page's own call shows a failure
  return place;
}

function toLocal(utc) {
  const moment = new Date(utc);
  if (Number.isNaN(moment.getTime())) return "";
  return new Date(moment - moment.getTimezoneOffset() * 60000).toISOString().slice(0, 16);
}
