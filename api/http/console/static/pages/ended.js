// The tasks that were closed or expired.

import { call } from "../api.js";
import { h } from "../dom.js";
import {
  badge, cursorOf, empty, heading, input, load, name, nothingOn, pager, refreshButton, row, table, taskLink, time,
} from "../parts.js";
import { archivedNote, periodForm } from "../period.js";
import { href } from "../places.js";

const PAGE = 50;

export function endedPage(params) {
  const results = h("section.card.flush");
  load(results, () => tasks(params));
  return [
    heading("Ended tasks", "Those that were closed or expired, the latest first.", refreshButton()),
    periodForm("ended", params,
      input("Agent", "agent", params.agent, { placeholder: "agent:…" }),
      input("Principal", "principal", params.principal, { placeholder: "user:…" })),
    results,
    archivedNote(params),
  ];
}

async function tasks(params) {
  const { agent, principal, since, until } = params;
  const page = await call("ended_tasks", { agent, principal, since, until, limit: PAGE, cursor: cursorOf(params) });
  const line = ({ task, started_at, ended_at, ended_by }) => row(
    [taskLink(task.id), h("p", h("a", { href: href("touched", { name: task.id }) }, "What it touched"))],
    [name(task.agent), h("p.quiet", "for ", name(task.principal))],
    time(started_at),
    [time(ended_at), h("p", badge(task.state), ended_by && [" by ", name(ended_by)])]);
  return [
    page.tasks.length
      ? table(["Task", "Agent", "Started", "Ended"], page.tasks.map(line))
      : nothingOn(params, empty("No such task has ended")),
    pager("ended", params, page.cursor),
  ];
}
