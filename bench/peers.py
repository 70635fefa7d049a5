"""The same chain in each peer, with all that can be done ahead done ahead."""

import itertools
import json
import time
from pathlib import Path

import cedarpy
import ctrlrun
import tenuo_core as tenuo
from ctrlrun.authority import grant_from_yaml

from bench.timing import Contender
from bench.workload import TOOLS, agent, calls, limits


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


def tenuo_chain(depth: int, allowed: bool) -> Contender:
    def capabilities(hop: int) -> dict[str, dict[str, object]]:
        return {
            tool: {
                "path": tenuo.Pattern(f"{prefix}*"),
                "amount": tenuo.Range(0, most),
                "region": tenuo.OneOf(regions),
            }
            for tool in TOOLS
            for prefix, most, regions in [limits(hop, tool)]
        }

    root, *keys = (tenuo.SigningKey.generate() for _ in range(depth + 1))
    chain = [tenuo.Warrant.issue(root, capabilities(0), holder=keys[0].public_key)]
    for hop in range(1, depth):
        chain.append(chain[-1].attenuate(capabilities(hop), keys[hop - 1], holder=keys[hop].public_key))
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


def ctrlrun_execute(depth: int, folder: Path) -> Contender:
    """A grant holds one set of limits, so its chain has one tool where ours has five."""
    tool = TOOLS[0]

    def grant(hop: int) -> dict[str, object]:
        prefix, most, regions = limits(hop, tool)
        return {
            "subject": {"agent": agent(hop), "user": "alice"},
            "actions": [tool],
            "resources": [f"doc:{prefix}**".replace("/", ":")],
            "constraints": {"amount_gte": 0, "amount_lte": most, "region_in": regions},
            "budgets": [{"metric": "amount", "limit": 10**12, "window": "P1D"}],
            "delegable": True,
            "expires_at": "2100-01-01T00:00:00Z",
        }

    text = json.dumps(
        {
            "schema": "ctrlrun.policy/v7",
            "authority": {"max_delegation_depth": depth, "grants": [{"id": "root", **grant(0)}]},
            "actions": {tool: {"decision": "allow"}},
        }
    )
    control = ctrlrun.Control(
        ctrlrun.Policy.from_yaml(text),
        ctrlrun.SQLiteStateStore(folder / "ctrlrun.db"),
        authority=ctrlrun.Authority.from_yaml(text),
    )
    parent, holder = "root", ctrlrun.Principal(agent(0), "alice")
    for hop in range(1, depth):
        parent = control.delegate(parent, grant_from_yaml(json.dumps(grant(hop))), by=holder).delegation_id
        holder = ctrlrun.Principal(agent(hop), "alice")
    effects = itertools.count()

    def ask(call: tuple[str, str, dict[str, object]]) -> object:
        action = ctrlrun.Action(tool, call[2], holder, f"doc:{call[1]}".replace("/", ":"))
        return control.execute(action, lambda: None, f"effect:{next(effects)}")  # it raises to deny

    return Contender(ask, [call for call in calls(depth, True, count=100) if call.tool == tool])
