// The log, newest first. The filters are in the address, so a search can be shared.

import { call } from "../api.js";
import { h } from "../dom.js";
import {
  badge, cursorOf, empty, field, form, heading, input, load, name, nothingOn, pager, refreshButton, row,
  table, taskLink, time,
} from "../parts.js";
import { archivedNote, inUtc, periodFields } from "../period.js";
import { go, href } from "../places.js";
import { spaced } from "../words.js";
import { cursorAt, placeOf, titleOf } from "./record.js";

const PAGE = 50;
const COLUMNS = ["Time", "Outcome", "Call", "Asked by"];
const KINDS = ["check", "authorize", "checkpoint", "refusal", "approval", "outcome", "vouch", "warrant"];
const OUTCOMES = [
  "allow", "allow_with_constraints", "approval_required", "deny", "refused", "approved", "rejected",
  "succeeded", "failed", "unknown", "vouched",
];
const RARE = ["action", "resource_prefix", "principal", "trace_id", "id", "kind", "since", "until"];
const FILTERS = ["task", "subject", "resource", "outcome", ...RARE];

export function logPage(params) {
  const results = h("section.card.flush");
  load(results, () => records(params));
  const about = "Every decision, refused handoff and reviewer's answer. Open one to see why.";
  return [heading("Decisions", about, refreshButton()), filters(params), results, archivedNote(params)];
}

function filters(params) {
  const choice = (label, key, options) => field(label, h("select", { name: key },
    h("option", { value: "" }, "any"),
    options.map((value) => h("option", { value, selected: value === params[key] }, spaced(value)))));
  const apply = (given) => go("log", inUtc(given, params));
  return form("card", apply,
    h("div.filters",
      input("Task, and all below it", "task", params.task, { placeholder: "task:…" }),
      input("Subject", "subject", params.subject, { placeholder: "agent:…" }),
      input("Resource", "resource", params.resource),
      choice("Outcome", "outcome", OUTCOMES),
      h("div.actions",
        h("button.primary", "Search"),
        FILTERS.some((key) => params[key]) && h("a.button", { href: href("log") }, "Clear"))),
    h("details", { open: RARE.some((key) => params[key]) }, h("summary", "More filters"),
      h("div.filters",
        input("Tool", "action", params.action),
        input("Name starts with", "resource_prefix", params.resource_prefix, { placeholder: "order:9" }),
        input("Principal", "principal", params.principal, { placeholder: "user:…" }),
        input("Trace", "trace_id", params.trace_id),
        input("Id of a record or an approval", "id", params.id),
        choice("Kind", "kind", KINDS),
        periodFields(params))));
}

async function records(params) {
  const given = Object.fromEntries(FILTERS.map((key) => [key, params[key]]));
  const page = await call("log", { ...given, limit: PAGE, cursor: cursorOf(params) });
  const nothing = Object.values(given).some(Boolean)
    ? empty("Nothing matches", "Names must match exactly, with their type, as in ", name("agent:triage"), ".")
    : empty("Nothing is logged yet", "Each check appears here as soon as it is made.");
  return [
    page.records.length ? table(COLUMNS, page.records.map(recordRow)) : nothingOn(params, nothing),
    pager("log", params, !page.complete && page.cursor, ["Newer", "Older"],
      page.records[0] && cursorAt(page.records[0].id)),
  ];
}

function recordRow(record) {
  const opener = h("a.opener", { href: placeOf(record) }, titleOf(record));
  const line = row(
    [time(record.at), h("p.quiet", record.kind)],
    badge(record.outcome),
    [opener, h("p.quiet.brief", record.message)],
    [name(record.subject), h("p", taskLink(record.task))]);
  line.classList.add("opens");
  line.addEventListener("click", (event) => {
    if (!event.target.closest("a, button") && getSelection().isCollapsed) opener.click();
  });
  return line;
}
