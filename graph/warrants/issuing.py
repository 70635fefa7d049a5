"""Signing a warrant with the tenant's key, and telling the log."""

import secrets
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from narrowgate.graph.base import limits, times
from narrowgate.graph.base.caller import SERVICE
from narrowgate.graph.base.edges import Edge
from narrowgate.graph.base.errors import Refused
from narrowgate.graph.base.records import call_key
from narrowgate.graph.base.values import to_json
from narrowgate.graph.core.decide import RULES_VERSION
from narrowgate.graph.engine.engine import Engine
from narrowgate.graph.identity.issuing import live_task, signing_key
from narrowgate.graph.live.tasks import TaskNode
from narrowgate.graph.relations import Undecided
from narrowgate.graph.rights.permissions import MALFORMED
from narrowgate.graph.rights.redaction import scrubbed
from narrowgate.graph.warrants.format import (
    AUDIENCE_PREFIX,
    ROOT,
    check_length,
    pack,
    sign,
    to_seconds,
    too_large,
)
from narrowgate.graph.warrants.slices import Slice

_ADVICE = "; narrow the task, or ask the gate"
_PARTS = {"contains": "containment", "tuple": "relations", "defines": "relations", "keeps": "bundles"}
_PARTS |= {"grant": "grants", "ban": "bans", "member": "memberships", "offers": "tools", "restricts": "flow"}


def issue(engine: Engine, task_id: str, audience: str, ttl: int, holder: str) -> str:
    """`holder` is the thumbprint of a key."""
    # The key comes first, so that revoking it ends every warrant with rights from before then.
    with engine.writing("issue_warrant") as draft:
        key = signing_key(engine, draft)
    with engine.reading() as now:  # without the write lock, which on SQLite all tenants share
        task, revision = live_task(engine, task_id, now), engine.graph.revision
        end = min(now + ttl, task.expires_at)
        try:
            packed = _packed(Slice(engine.graph, task, now, end).edges(_doubted(engine, task)))
        except Undecided as error:
            message = f"a warrant cannot carry the relations of {task.id}: {error}"
            raise Refused("cannot_carry", message) from None
        except MALFORMED:
            raise Refused("cannot_carry", f"a rule that binds {task.id} cannot be read") from None
    claims = {
        "iss": SERVICE,
        "jti": secrets.token_hex(12),
        "tenant": engine.tenant,
        "sub": task.principal,
        "act": {"sub": task.agent},
        "task": task.id,
        "aud": AUDIENCE_PREFIX + audience,
        "iat": to_seconds(now),
        "exp": to_seconds(end),
        "cnf": {"jkt": holder},
        "del_depth": 0,
        "del_max_depth": task.max_handoffs,
        "rules": RULES_VERSION,
        "revision": revision,
        "edges": packed,
    }
    record = {
        "outcome": "issued",
        "message": f"{task.id} was given a warrant for {audience}, until {times.to_text(end)}",
        "subject": task.agent,
        "task": task.id,
        "principal": task.principal,
        "by": engine.actor,
        "warrant": claims["jti"],
        "audience": audience,
        "holder": holder,
        "expires_at": times.to_text(end),
        "revision": revision,
    }
    warrant = check_length(sign(ROOT, claims, key), _ADVICE)
    with engine.writing("issue_warrant") as draft:
        engine.log.append("warrant", draft.now, task.edge.id, scrubbed(record))
    return warrant


def _doubted(engine: Engine, task: TaskNode) -> Iterator[str]:
    """The tools of the run's writes whose outcome is unknown."""
    for edges in engine.graph.labelled.get("doubts", {}).values():
        for edge in edges:
            root = engine.find_task(edge.source) if edge.source.startswith("task:") else None
            if root is not None and root.account == task.root.account:
                yield (engine.ledger.read(call_key(edge.carried()["decision"])) or {})["action"]


def _packed(edges: Iterable[Edge]) -> list[list[Any]]:
    """Each once, in their order. It stops at the limit, however many more there are."""
    packed: dict[int, list[Any]] = {}
    sizes: Counter[str] = Counter()
    for edge in edges:
        if edge.id not in packed:
            packed[edge.id] = pack(edge)
            sizes[_PARTS.get(edge.relation, "scopes and roles")] += len(to_json(packed[edge.id]))
            if sizes.total() * 4 // 3 > limits.WARRANT_LENGTH:  # in base64
                raise too_large(f", most of it for {sizes.most_common(1)[0][0]}{_ADVICE}")
    return [packed[number] for number in sorted(packed)]
