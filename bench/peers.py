"""The same chain in each peer, with all that can be done ahead done ahead."""

import itertools
import json
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import cedarpy
import ctrlrun
import tenuo_core as tenuo
from ctrlrun.authority import grant_from_yaml

from bench.timing import Contender
from bench.workload import TASK_CALLS, TASK_DEPTH, TOOLS, Call, Limits, agent, calls, limits, task_calls


def cedar(depth: int, allowed: bool) -> Contender:
    """One policy a tool, with one condition a hop."""

    def condition(hop: int, tool: str) -> str:
        prefix, most, regions = limits(hop, tool)
        return (
            f'when {{ context.path like "{prefix}*" && context.amount >= 0 && context.amount <= {most}'
            f" && {json.dumps(regions)}.contains(context.region) }}"
        )

    def uid(kind: str, name: str) -> dict[str, str]:
        return {"type": kind, "id": name}

    policies = cedarpy.PolicySet.from_str(
        "\n".join(
            f'permit (principal in Group::"staff", action == Action::"{tool}", resource)'
            f" {' '.join(condition(hop, tool) for hop in range(depth))};"
            for tool in TOOLS
        )
    )
    alice, team, staff = uid("User", "alice"), uid("Group", "team"), uid("Group", "staff")
    members = [(alice, [team]), (team, [staff]), (staff, [])]
    entities = cedarpy.Entities.from_json_str(
        json.dumps([{"uid": member, "attrs": {}, "parents": groups} for member, groups in members])
    )
    requests = [
        {
            "principal": alice,
            "action": uid("Action", tool),
            "resource": uid("Doc", path),
            "context": json.dumps({"path": path, **args}),
        }
        for tool, path, args in calls(depth, allowed)
    ]
    return Contender(
        lambda request: cedarpy.is_authorized(request, policies, entities).allowed, requests, allowed
    )


def _capabilities(of_tools: dict[str, Limits]) -> dict[str, dict[str, object]]:
    return {
        tool: {
            "path": tenuo.Pattern(f"{prefix}*"),
            "amount": tenuo.Range(0, most),
            "region": tenuo.OneOf(regions),
        }
        for tool, (prefix, most, regions) in of_tools.items()
    }


def _warrants(root: Any, keys: list[Any], hops: list[dict[str, Limits]]) -> list[Any]:
    chain = [tenuo.Warrant.issue(root, _capabilities(hops[0]), holder=keys[0].public_key)]
    for hop in range(1, len(hops)):
        chain.append(
            chain[-1].attenuate(_capabilities(hops[hop]), keys[hop - 1], holder=keys[hop].public_key)
        )
    return chain


def _hops(depth: int, case: int = 0) -> list[dict[str, Limits]]:
    return [{tool: limits(hop, tool, case) for tool in TOOLS} for hop in range(depth)]


def tenuo_task(cases: Iterable[int], each_turn: int) -> Contender:
    """The agents' keys are made ahead."""
    root, *keys = (tenuo.SigningKey.generate() for _ in range(TASK_DEPTH + 1))
    authorizer = tenuo.Authorizer([root.public_key])
    work = [(_hops(TASK_DEPTH, case), task_calls(case)) for case in cases]

    def ask(_: object) -> bool:
        hops, made = work.pop()
        chain = _warrants(root, keys, hops)
        for tool, path, args in made:
            arguments, now = {"path": path, **args}, int(time.time())
            signature = bytes(chain[-1].sign(keys[-1], tool, arguments, now))
            authorizer.check_chain(chain, tool, arguments, signature, as_of=now)  # it raises to deny
        return True

    return Contender(ask, range(each_turn))


def tenuo_chain(depth: int, allowed: bool) -> Contender:
    root, *keys = (tenuo.SigningKey.generate() for _ in range(depth + 1))
    chain = _warrants(root, keys, _hops(depth))
    authorizer, now = tenuo.Authorizer([root.public_key]), int(time.time())
    signed = []
    for tool, path, args in calls(depth, allowed, count=100):
        arguments = {"path": path, **args}
        signed.append((tool, arguments, bytes(chain[-1].sign(keys[-1], tool, arguments, now))))

    def ask(call: tuple[str, dict[str, object], bytes]) -> bool:
        try:
            authorizer.check_chain(chain, *call, as_of=now)
        except Exception:  # it raises to deny
            return False
        return True

    return Contender(ask, signed, allowed)


class _Ctrlrun:
    """A grant holds one set of limits, so its chain has one tool where ours has five."""

    def __init__(self, depth: int, folder: Path, root: dict[str, object]) -> None:
        text = json.dumps(
            {
                "schema": "ctrlrun.policy/v7",
                "authority": {"max_delegation_depth": depth, "grants": [{"id": "root", **root}]},
                "actions": {TOOLS[0]: {"decision": "allow"}},
            }
        )
        self.control = ctrlrun.Control(
            ctrlrun.Policy.from_yaml(text),
            ctrlrun.SQLiteStateStore(folder / "ctrlrun.db"),
            authority=ctrlrun.Authority.from_yaml(text),
        )
        self._effects = itertools.count()

    def delegate(self, giver: str, grants: list[Any]) -> list[str]:
        """Returns the ids of the chain, which starts below the root."""
        chain = ["root"]
        for receiver, grant in grants:
            by = ctrlrun.Principal(giver, "alice")
            chain.append(self.control.delegate(chain[-1], grant, by=by).delegation_id)
            giver = receiver
        return chain[1:]

    def execute(self, holder: str, call: Call) -> object:
        resource = f"doc:{call.path}".replace("/", ":")
        action = ctrlrun.Action(TOOLS[0], call.args, ctrlrun.Principal(holder, "alice"), resource)
        return self.control.execute(
            action, lambda: None, f"effect:{next(self._effects)}"
        )  # it raises to deny


def _grant(holder: str, hop: int) -> dict[str, object]:
    prefix, most, regions = limits(hop, TOOLS[0])
    return {
        "subject": {"agent": holder, "user": "alice"},
        "actions": [TOOLS[0]],
        "resources": [f"doc:{prefix}**".replace("/", ":")],
        "constraints": {"amount_gte": 0, "amount_lte": most, "region_in": regions},
        "budgets": [{"metric": "amount", "limit": 10**12, "window": "P1D"}],
        "delegable": True,
        "expires_at": "2100-01-01T00:00:00Z",
    }


def _handoffs(hops: range) -> list[Any]:
    return [(agent(hop), grant_from_yaml(json.dumps(_grant(agent(hop), hop)))) for hop in hops]


def _calls_of_one_tool(depth: int) -> list[Call]:
    return [call for call in calls(depth, True, count=100) if call.tool == TOOLS[0]]


def ctrlrun_execute(depth: int, folder: Path) -> Contender:
    peer = _Ctrlrun(depth, folder, _grant(agent(0), 0))
    peer.delegate(agent(0), _handoffs(range(1, depth)))
    return Contender(lambda call: peer.execute(agent(depth - 1), call), _calls_of_one_tool(depth))


def ctrlrun_task(folder: Path, each_turn: int) -> Contender:
    """Its root grants come from a file, so a task is a delegation of one. Each has the same parsed grants."""
    peer = _Ctrlrun(TASK_DEPTH, folder, _grant("agent:runtime", 0))
    grants, made = _handoffs(range(TASK_DEPTH)), _calls_of_one_tool(TASK_DEPTH)[:TASK_CALLS]

    def ask(_: object) -> bool:
        chain = peer.delegate("agent:runtime", grants)
        for call in made:
            peer.execute(agent(TASK_DEPTH - 1), call)
        peer.control.revoke(chain[0], by="alice")
        return True

    return Contender(ask, range(each_turn))
