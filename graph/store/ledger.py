"""The ledger and the approval queue, as stored."""

from collections.abc import Mapping

from sqlalchemy import bindparam, delete, func, or_, select, update

from narrowgate.graph.base import times
from narrowgate.graph.base.approval import STATES, Approval
from narrowgate.graph.base.edges import RENEWAL, Edge
from narrowgate.graph.base.values import Json, from_json, to_json
from narrowgate.graph.changes.draft import Draft
from narrowgate.graph.core.ledger import UnlessWritten
from narrowgate.graph.store.connection import TENANT, Connection, Row, Statement, upsert
from narrowgate.graph.store.packing import pack_entry, unpack_entry
from narrowgate.graph.store.tables import APPROVALS, LEDGER

_ENTRY = (LEDGER.c.tenant == TENANT, LEDGER.c.key == bindparam("entry"))
_READ = Statement(select(LEDGER.c.value).where(*_ENTRY))
_DELETE = Statement(delete(LEDGER).where(*_ENTRY))
_WRITE, _WRITE_ONCE = upsert(LEDGER, "value"), upsert(LEDGER)

_A = APPROVALS.c
_APPROVALS = select(_A.decision, _A.state, _A.expires_at, _A.record).where(_A.tenant == TENANT)
_IN_STATE = _APPROVALS.where(_A.state == bindparam("wanted")).limit(bindparam("count"))
_OLDEST = Statement(_IN_STATE.where(_A.decision > bindparam("past")).order_by(_A.decision))
_LATEST = Statement(_IN_STATE.where(_A.expires_at >= bindparam("since")).order_by(_A.expires_at.desc()))
_EVERY = 2**62
_BY_ID = Statement(_APPROVALS.where(_A.id == bindparam("approval")))
_PUT = upsert(APPROVALS, "record")
_STATE = func.coalesce(_A.state, "")  # the bare column would draw PostgreSQL to the index on it
_SET_STATE = Statement(
    update(APPROVALS)
    .values(state=bindparam("new_state"), expires_at=bindparam("new_end"))
    .where(
        _A.tenant == TENANT,
        _A.id == bindparam("approval"),
        or_(_STATE == "pending", _STATE == "approved"),
    )
)


class LedgerStore:
    def __init__(self, connection: Connection, tenant: str) -> None:
        self._connection, self._tenant = connection, tenant
        self._read_sql, self._write_sql = connection.sql(_READ), connection.sql(_WRITE)

    def read(self, key: str) -> Json | None:
        rows = self._connection.fetch(self._read_sql, (self._tenant, key))
        return unpack_entry(key, rows[0][0]) if rows else None

    def write(self, entries: Mapping[str, Json]) -> None:
        connection, last, text = self._connection, None, ""
        rows: list[Row] = []
        unless_written: list[Row] = []
        for key, value in entries.items():
            if value:
                if value is not last or "status" in value:  # the phrases of a request share one
                    last, text = value, pack_entry(key, value)
                (unless_written if type(value) is UnlessWritten else rows).append((self._tenant, key, text))
            else:
                connection.run(_DELETE, in_tenant=self._tenant, entry=key)
        if rows:
            connection.execute_many(self._write_sql, rows)
        if unless_written:
            connection.execute_many(connection.sql(_WRITE_ONCE), unless_written)


class ApprovalQueue:
    def __init__(self, connection: Connection, tenant: str) -> None:
        self._connection, self._tenant = connection, tenant

    def get(self, approval_id: str) -> Approval | None:
        return next(map(_approval, self._rows(_BY_ID, approval=approval_id)), None)

    def in_state(self, state: str | None, after: str = "", count: int | None = None) -> list[Approval]:
        """Oldest first, from just past the decision `after`. None is any state, and any count."""
        rows = [
            row
            for each in (STATES if state is None else [state])
            for row in self._rows(_OLDEST, wanted=each, past=after, count=min(count or _EVERY, _EVERY))
        ]
        # One that changed its state between two of the reads is found twice, and the later read stands.
        return list(map(_approval, sorted({row[0]: row for row in rows}.values())[:count]))

    def ended_since(self, state: str, since: int, most: int) -> list[Approval]:
        """The last few to end, oldest first."""
        return list(map(_approval, sorted(self._rows(_LATEST, wanted=state, since=since, count=most))))

    def put(self, record: Json) -> None:
        """Add an approval, or replace what reviewers see of it. Its state and end follow its edge."""
        row = (self._tenant, record["id"], "pending", 0, to_json(record), record["decision_id"])
        self._connection.execute(self._connection.sql(_PUT), row)

    def follow(self, draft: Draft) -> None:
        for edge in draft.added.values():
            if edge.relation == "awaits":
                self._set_state(edge, edge.carried()["state"], draft.now)
        for edge, by in draft.ended.values():
            if edge.relation == "awaits" and by != RENEWAL:
                self._set_state(edge, by, draft.now)

    def _set_state(self, edge: Edge, state: str, now: int) -> None:
        approval, end = edge.target.removeprefix("approval:"), edge.expires_at or now
        self._connection.run(
            _SET_STATE, in_tenant=self._tenant, approval=approval, new_state=state, new_end=end
        )

    def _rows(self, statement: Statement, **values: str | int) -> list[Row]:
        return self._connection.rows(statement, in_tenant=self._tenant, **values)


def _approval(row: Row) -> Approval:
    _, state, end, record = row
    return Approval.from_dict(from_json(record) | {"state": state, "expires_at": times.to_text(end)})
