// What an agent, a person or a run touched: added up, or in order.

import { call } from "../api.js";
import { h } from "../dom.js";
import { decisionLink } from "../links.js";
import {
  badge, cursorOf, empty, facts, heading, input, load, name, note, nothingOn, pager, refreshButton, row,
  table, tabs, taskLink, time,
} from "../parts.js";
import { archivedNote, periodForm } from "../period.js";
import { href } from "../places.js";
import { spaced } from "../words.js";
import { placeOf, titleOf } from "./record.js";

const PAGE = 50;
const counted = (counts) => Object.entries(counts).map(([word, n]) => `${n} ${word}`).join(", ");
const nothing = () => empty("No calls", "The log has none of theirs in this period.");

export function touchedPage(params) {
  const asked = { name: params.name, since: params.since, until: params.until };
  const isTimeline = params.view === "timeline";
  const results = h("div");
  if (asked.name) load(results, () => (isTimeline ? timeline(asked, params) : summary(asked)));
  const views = [["Summary", href("touched", asked)], ["Timeline", href("touched", { ...asked, view: "timeline" })]];
  return [
    heading("Touched", "What an agent, a person or a task called, and what came of it.", refreshButton()),
    periodForm("touched", params,
      input("Agent, person or task", "name", params.name, { required: true, placeholder: "agent:…" }),
      h("input", { type: "hidden", name: "view", value: params.view })),
    asked.name && tabs("Views", views, isTimeline ? "Timeline" : "Summary"),
    results,
    asked.name && archivedNote(params),
  ];
}

async function summary(asked) {
  const { counts, labels, touches, complete } = await call("touched", asked);
  const who = asked.name.startsWith("task:") ? "task" : asked.name.startsWith("agent:") ? "subject" : "principal";
  const search = ({ action, resource }) =>
    href("log", { [who]: asked.name, action, resource, since: asked.since, until: asked.until });
  const line = (touch) => row(
    h("a.name", { href: search(touch) }, touch.action), name(touch.resource), counted(touch.counts),
    time(touch.first), time(touch.last));
  const label = ([text, { by, action, decision }]) =>
    h("p", name(text), h("span.quiet", " from "), decision ? decisionLink(decision, action) : spaced(by));
  const held = Object.entries(labels);
  return [
    h("section.card",
      facts({ Calls: counted(counts) || "none", Labels: held.length > 0 && held.map(label) }),
      !complete && note("There is more than is listed. Ask for a shorter period.")),
    h("section.card.flush",
      touches.length ? table(["Tool", "Resource", "Calls", "First", "Last"], touches.map(line)) : nothing()),
  ];
}

async function timeline(asked, params) {
  const page = await call("timeline", { ...asked, limit: PAGE, cursor: cursorOf(params) });
  const line = ({ record, labels, adds }) => row(
    time(record.at), badge(record.outcome), h("a", { href: placeOf(record) }, titleOf(record)),
    [name(record.subject), h("p", taskLink(record.task))],
    [(labels ?? []).map((each) => h("p", name(each))), adds.map((each) => h("p", "adds ", name(each)))]);
  return h("section.card.flush",
    page.events.length
      ? table(["Time", "Outcome", "Call", "Asked by", "Labels"], page.events.map(line))
      : nothingOn(params, nothing()),
    pager("touched", params, page.cursor, ["Earlier", "Later"]));
}
