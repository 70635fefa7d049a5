// The inbox. Cards come by themselves and stay when answered, so that nothing moves under the pointer.

import { call, may, session } from "../api.js";
import { fill, h } from "../dom.js";
import {
  button, cursorOf, empty, forRoles, heading, name, note, nothingOn, pager, refreshButton, tabs,
} from "../parts.js";
import { archivedNote } from "../period.js";
import { href, refresh, visit } from "../places.js";
import { card, requests } from "../request.js";
import { canAnswer, look, waiting } from "../waiting.js";

const PAGE = 20;
const byTouch = matchMedia("(hover: none)");
const STATES = ["pending", "approved", "used", "rejected", "expired", "cancelled"];

export async function approvalsPage(params) {
  const { id, state = id ? null : "pending" } = params;
  await look();
  if (waiting.error) throw waiting.error;
  const about = "Calls that wait for a person. An approval lets that one call through, once.";
  return [
    heading("Approvals", about, refreshButton()),
    tabs("State", STATES.map((each) => [each, href("approvals", { state: each })]), state),
    !may("resolve") && whyNotAnswer(),
    await (id ? one(id) : state === "pending" ? inbox() : past(state, params)),
  ];
}

function whyNotAnswer() {
  if (session.role !== "admin") return forRoles("answer requests");
  return note("This key names no person, so it cannot answer. Make one with ", name("--principal"), ".");
}

async function one(id) {
  const { element, update } = card((await requests([id]))[0]);
  return following(element, update);
}

async function past(state, params) {
  const { items, cursor } = await call("approvals", { state, limit: PAGE, cursor: cursorOf(params) });
  const cards = (await requests(items.map(({ id }) => id))).map((each) => card(each).element);
  return [
    cards.length ? cards : nothingOn(params, empty(`No ${state} requests`)),
    pager("approvals", params, cursor),
    state !== "approved" && archivedNote(params),
  ];
}

async function inbox() {
  const [kept, cards] = [visit(), new Map()];
  const [tally, list] = [h("p.tally", { role: "status" }), h("div")];
  const more = button("Show more", () => add(PAGE).catch(() => look()));
  const unseen = () => {
    const rest = waiting.items.filter(({ id }) => !cards.has(id));
    return [...rest.filter(canAnswer), ...rest.filter((item) => !canAnswer(item))];
  };
  const whole = h("div", tally, list, more);
  let isAdding = false, hasOwnLeft = false, firstOfOthers;

  async function add(most) {
    if (isAdding) return;
    isAdding = true;
    const items = unseen().slice(0, most);
    const found = await requests(items.map(({ id }) => id)).finally(() => (isAdding = false));
    found.forEach((approval, at) => {
      cards.set(approval.id, card(approval));
      place(cards.get(approval.id).element, canAnswer(items[at]));
    });
    hasOwnLeft = unseen().some(canAnswer);
    more.hidden = unseen().length === 0;
    kept.cards = cards.size;
  }

  /** What this person can answer goes before the others, unless that would move what they may be aiming at. */
  function place(element, isOwn) {
    if (!isOwn) firstOfOthers ??= element;
    if (!isOwn || !firstOfOthers) return list.append(element);
    const { top } = firstOfOthers.getBoundingClientRect();
    const isAiming = byTouch.matches || whole.matches(":hover") || document.querySelector("dialog");
    if (top > 0 && top < innerHeight && isAiming) return list.append(element);
    firstOfOthers.before(element);
    if (top <= 0) scrollBy(0, firstOfOthers.getBoundingClientRect().top - top);
  }

  const wanted = kept.cards ?? 0;
  do await add(PAGE); while (!more.hidden && cards.size < wanted);
  fill(tally, tallyText());
  return following(whole, async () => {
    fill(tally, tallyText());
    // Nobody points at a hidden tab, so that is when what was answered goes, and the order is restored.
    const isUntidy = [...cards.keys()].some((id) => !waiting.items.some((item) => item.id === id));
    if (document.hidden && isUntidy && scrollY === 0 && !document.querySelector("dialog")) return refresh();
    await Promise.all([...cards.values()].map((each) => each.update()));
    if (more.hidden) await add(PAGE);
    else if (!hasOwnLeft && !more.matches(":hover")) await add(Math.min(PAGE, unseen().filter(canAnswer).length));
  });
}

function tallyText() {
  const { items, error } = waiting;
  if (error) return `Not up to date: ${error.message}`;
  if (!items.length) return "Nothing is waiting. New requests appear here.";
  return `${items.length} waiting${may("resolve") ? `, ${items.filter(canAnswer).length} for you` : ""}`;
}

/** Run `update` after each look, for as long as `element` is shown. One that fails is made good by the next. */
function following(element, update) {
  waiting.addEventListener("change", function follow() {
    if (element.isConnected) update().catch((error) => "status" in error || reportError(error));
    else waiting.removeEventListener("change", follow);
  });
  return element;
}
