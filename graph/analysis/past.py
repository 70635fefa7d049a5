"""A tenant as it stood at a past moment: its graph, and what had been used up by then."""

from bisect import bisect_right
from decimal import Decimal
from functools import cached_property
from typing import NamedTuple

from narrowgate.graph.audit.logged import Logged, find_entries, time_sieve
from narrowgate.graph.audit.timeline import Timeline
from narrowgate.graph.base import times
from narrowgate.graph.base.names import argument_steps
from narrowgate.graph.base.values import Json
from narrowgate.graph.bundles.active import active_bundles
from narrowgate.graph.changes import approvals, handoffs
from narrowgate.graph.changes.draft import Draft
from narrowgate.graph.core.decide import AUTHORIZE
from narrowgate.graph.core.ledger import Charges, Ledger
from narrowgate.graph.engine.engine import Engine
from narrowgate.graph.live.tenant import TenantGraph
from narrowgate.graph.rules import history
from narrowgate.graph.rules.budgets import STEPS
from narrowgate.graph.rules.labels import LABELS
from narrowgate.graph.store.log_reader import LogReader

_OUTCOME = "outcome"
_KEY = "key:"
_DATED = (LABELS, "vouched:")  # these only grow, and each item says when it came


def graph_as_of(engine: Engine, moment: int, revision: int | None = None) -> TenantGraph:
    """With every change that was made up to the moment, and at it; or with those up to `revision`."""

    def made_at(revision: int) -> int:
        change = engine.history.change(revision)
        return change.at if change else times.NEVER

    horizon = engine.history.horizon()
    if revision is None and not horizon.covers(moment):
        kept = range(horizon.revision + 1, engine.graph.revision + 1)
        revision = horizon.revision + bisect_right(kept, moment, key=made_at)
    if revision is None or revision < horizon.revision:
        raise horizon.gone(f"the graph of {times.to_text(moment)}")
    graph = engine.history.graph_at(revision)
    # The store notes what time has ended only when it is next used.
    draft = Draft(graph, moment, engine.history.head().last_edge)
    approvals.expire_overdue(draft)
    handoffs.end_overdue(draft)
    return graph


def read_ledger(engine: Engine, key: str) -> Json | None:
    with engine.connection.lock:
        return engine.ledger.read(key)


class _Spent(NamedTuple):
    """What one authorized call used up. `charges` and `values` are None where the log hides them."""

    action: str
    read: list[str]
    charges: Charges | None
    run: str | None
    values: dict[str, str] | None


class PastLedger:
    """Budgets, counters, keys and histories, rebuilt from the log when one is first asked for.

    `before` is a decision of that moment. What it spent or added is left out, as it was when it was made.
    """

    def __init__(self, engine: Engine, moment: int, before: str | None = None) -> None:
        self._engine, self._moment, self._before = engine, moment, before
        self._ledger = Ledger(lambda key: None)
        self._is_known: dict[str, bool] = {}
        self._is_as_today: bool | None = None  # not known until it is first read
        self.guesses = 0  # how many of its answers were only guesses

    def read(self, key: str) -> Json | None:
        if key.startswith(_DATED):
            items = (read_ledger(self._engine, key) or {}).items()
            return {name: item for name, item in items if self._was_there(item)}
        if key.startswith("remembered:"):  # it never changes, and only a dated voucher leads to it
            return read_ledger(self._engine, key)
        if self._is_as_today is None:
            self._is_as_today = self._is_untouched_since()
        if self._is_as_today:
            return read_ledger(self._engine, key)
        entry = self._rebuilt.get(key)
        is_known = self._is_known.get(key)
        if is_known is None and self._is_pruned:
            # Only an idempotency key's entry is ever taken back.
            is_known = not key.startswith(_KEY) and not read_ledger(self._engine, key)
        self.guesses += is_known is False
        return entry

    def _was_there(self, item: Json) -> bool:
        is_its_own = self._before is not None and item.get("decision") == self._before
        return times.parse_moment(item["at"]) <= self._moment and not is_its_own

    def was_overtaken(self) -> bool:
        """Whether it answered from today's ledger, which a call has since changed. If so, ask again."""
        if not self._is_as_today:
            return False
        self._is_as_today = self._is_untouched_since()
        return not self._is_as_today

    @cached_property
    def _is_pruned(self) -> bool:
        log = self._engine.history
        return bool(log.horizon().archived) or any(
            mark.pruned_seq for mark in LogReader(log).marks().values()
        )

    def _is_untouched_since(self) -> bool:
        log = self._engine.history
        if self._is_pruned:
            oldest = next(LogReader(log).entries(page=1), None)
            if oldest is None or oldest.at > self._moment:
                return False
        later = time_sieve(self._moment if self._before else self._moment + 1, None)
        return not any(
            next(find_entries(log, None, later._replace(kind=kind), False), None)
            for kind in (AUTHORIZE, _OUTCOME)
        )

    @cached_property
    def _rebuilt(self) -> Ledger:
        log, timeline = self._engine.history, Timeline(self._engine.history)
        unsettled: dict[str, _Spent] = {}
        for entry in find_entries(log, None, time_sieve(None, self._moment + 1), False):
            if entry.id == self._before:
                break
            if entry.kind not in (AUTHORIZE, _OUTCOME):
                continue
            record = entry.content()
            if entry.kind == AUTHORIZE and record["outcome"] in ("allow", "allow_with_constraints"):
                unsettled[entry.id] = self._spend(Logged(entry.id, entry.kind, entry.at, record), timeline)
            elif entry.kind == _OUTCOME and record["operation"] in ("complete", "reconcile"):
                decision, status = record["decision"], record["status"]
                if decision not in unsettled:  # it was pruned, and may have used anything
                    self._is_known = dict.fromkeys(self._is_known, False)
                else:
                    spent = unsettled[decision] if status == "unknown" else unsettled.pop(decision)
                    self._settle(decision, status, spent)
        return self._ledger

    def _spend(self, logged: Logged, timeline: Timeline) -> _Spent:
        record, ledger = logged.record, self._ledger
        seen = record.get("ledger", {})
        for key, entry in seen.items():
            ledger.put(key, {"decision": logged.id, "status": "open"} if key.startswith(_KEY) else entry)
            self._is_known[key] = True
        graph = timeline.at(record["revision"])
        task = timeline.find_task(record["task"])
        case = logged.decide(graph, task).case
        charges, values = None, None
        if case and (case.goes_ahead or case.approval):
            charges, values = (
                case.charges,
                history.step_values(active_bundles(graph), case.call, case.digests),
            )
            hidden = {name.split(".")[1] for name in record.get("redacted", ()) if name.startswith("args.")}
            values = (
                values
                if hidden.isdisjoint(argument_steps(name)[0].split(".")[0] for name in values)
                else None
            )
        spent = _Spent(
            record["action"], list(seen), charges, history.history_key(task) if task else None, values
        )
        self._charge(spent, refund=False)
        return spent

    def _charge(self, spent: _Spent, *, refund: bool) -> None:
        if spent.charges is None:
            self._is_known |= {
                key: False for key in spent.read if key != spent.run and not key.startswith(_KEY)
            }
        for key, amounts in (spent.charges or {}).items():
            back = {name: Decimal.copy_negate(amount) for name, amount in amounts.items() if name != STEPS}
            self._ledger.add(key, back if refund else amounts)

    def _settle(self, decision: str, status: str, spent: _Spent) -> None:
        for key in (key for key in spent.read if key.startswith(_KEY)):
            self._ledger.put(key, {} if status == "failed" else {"decision": decision, "status": status})
        if status == "failed":
            self._charge(spent, refund=True)
        elif status == "succeeded" and spent.run:
            history.add_step(self._ledger, spent.run, spent.action, spent.values or {})
            if spent.values is None:
                self._is_known[spent.run] = False
