"""Running logged decisions again."""

from collections import Counter
from itertools import islice

from narrowgate.graph.audit.logged import Logged, logged_decisions
from narrowgate.graph.audit.results import Replay
from narrowgate.graph.audit.search import parse_period, parse_task
from narrowgate.graph.audit.timeline import Archived, Timeline
from narrowgate.graph.base import limits
from narrowgate.graph.base.edges import task_key
from narrowgate.graph.base.errors import InvalidInput
from narrowgate.graph.base.progress import counted
from narrowgate.graph.base.values import Json, from_json, to_json
from narrowgate.graph.core.decide import RULES_VERSION
from narrowgate.graph.rights.permissions import MALFORMED
from narrowgate.graph.store.history import History
from narrowgate.graph.store.log_reader import PAGE

# Not the message or the path: of several grants that would do, any may be the one that is shown.
_ANSWER = (
    *("outcome", "reason", "principal", "resources", "constraints"),
    *("policy", "audit", "approval_id", "ledger"),
)


def replay(history: History, task: object, since: object, until: object) -> Replay:
    start, end = parse_period(since, until)
    name = parse_task(task)
    if name and not (history.versions(task_key(name)) or any(logged_decisions(history, task=name))):
        if history.tombstone(task_key(name)):
            raise history.horizon().gone(name, "; give `narrowgate audit replay` that folder")
        raise InvalidInput(f"tenant:{history.tenant} never had {name}, and no decision names it")
    found = logged_decisions(history, task=name, since=start, until=end)
    decisions = iter(counted(found, "replaying decisions"))
    timeline, counts = Timeline(history), Counter[str]()
    differences: list[Json] = []
    superseded: list[Json] = []
    redacted: list[str] = []
    while page := list(islice(decisions, PAGE)):
        for logged in sorted(page, key=lambda logged: logged.record.get("revision", 0)):
            try:
                difference, is_unsure = (None, True) if logged.is_redacted else _difference(timeline, logged)
            except Archived:
                counts["archived"] += 1
                continue
            if is_unsure:
                counts["redacted"] += 1
                redacted += [logged.id][: limits.LISTED_FINDINGS - len(redacted)]
            elif not difference:
                counts["malformed" if logged.is_malformed else "confirmed"] += 1
            elif logged.rules in range(1, RULES_VERSION) and "error" not in difference["replayed"]:
                counts["superseded"] += 1
                if len(superseded) < limits.LISTED_FINDINGS:
                    superseded.append(difference | {"rules": logged.rules})
            else:
                counts["differing"] += 1
                differences += [difference][: limits.LISTED_FINDINGS - len(differences)]
    totals = {name: counts[name] for name in ("confirmed", "redacted", "malformed", "differing")}
    return Replay(
        ok=not differences,
        **totals,
        differences=differences,
        redacted_ids=redacted,
        superseded=counts["superseded"],
        superseded_decisions=superseded,
        archived=counts["archived"],
    )


def _difference(timeline: Timeline, logged: Logged) -> tuple[Json | None, bool]:
    """How the answer differs, and whether a value that was logged as its digest can be the cause."""
    then = logged.record
    try:
        answer = logged.decide(timeline.at(then["revision"]), timeline.find_task(then.get("task")))
    except MALFORMED as error:
        problem = {"error": f"cannot be run ({type(error).__name__})"}
        return {"id": logged.id, "logged": {}, "replayed": problem}, False
    now = from_json(to_json({name: answer.record.get(name) for name in _ANSWER}))
    names = [name for name in _ANSWER if then.get(name) != now[name]]
    if not names:
        return None, False
    # What the walk reads is logged whole, unless the call only waited for its approval.
    is_walk_alike = answer.case is not None and {"principal", "resources"}.isdisjoint(names)
    difference = {
        "id": logged.id,
        "logged": {name: then.get(name) for name in names},
        "replayed": {name: now[name] for name in names},
    }
    return difference, logged.is_abridged and (is_walk_alike or then.get("outcome") == "approval_required")
