"""Reading a decision back from the log."""

from narrowgate.graph.decision import Decision
from narrowgate.graph.edges import LOAD
from narrowgate.graph.errors import InvalidInput, quoted
from narrowgate.graph.explanation import Explanation, explain
from narrowgate.graph.store.history import History
from narrowgate.graph.store.log import read_entry

DECISION_KINDS = ("check", "authorize", "checkpoint")


def explain_past(history: History, decision_id: object) -> Explanation:
    entry = (
        read_entry(history.connection, history.tenant, decision_id) if isinstance(decision_id, str) else None
    )
    if entry is None or entry.kind not in DECISION_KINDS:
        raise InvalidInput(f"the log of tenant:{history.tenant} has no decision {quoted(decision_id)}")
    record = entry.content()
    edges = history.edges(record["path"])
    makers = {}
    for edge in edges:
        if edge.relation in ("grant", "ban") and (change := history.change(edge.added)):
            model = f"the model {edge.owner.removeprefix(LOAD)}" if edge.owner.startswith(LOAD) else None
            if maker := " with ".join(part for part in (change.actor, model) if part):
                makers[edge.added] = maker
    return explain(Decision(entry.id, entry.tenant, entry.at, record, edges), makers, [])
