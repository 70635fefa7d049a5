"""The chain that every contender is asked about, and the calls that it is asked."""

import random
from typing import Any, NamedTuple

from narrowgate import Gate

TOOLS = [f"tool{number}" for number in range(5)]
REGIONS = [f"region{number}" for number in range(20)]
PERSON = "user:alice"
TASK_DEPTH, TASK_CALLS = 4, 10  # of a whole task
_FOLDERS = ["acme", "sales", "2026", "open"]


class Limits(NamedTuple):
    """What one hop allows of one tool."""

    prefix: str
    most: int
    regions: list[str]


class Call(NamedTuple):
    tool: str
    path: str
    args: dict[str, Any]


def limits(hop: int, tool: str, case: int = 0) -> Limits:
    """Each case but 0 has a folder, a range and a set that no other has, so nothing answers from memory."""
    regions = [*([f"region-of{case}"] if case else []), *REGIONS][: len(REGIONS) - hop]
    return Limits(_folder(tool, case, hop + 1), 1000 + 1000 * case - 10 * hop, regions)


def _folder(tool: str, case: int, depth: int) -> str:
    return "/".join([f"{tool}-{case}" if case else tool, *_FOLDERS[:depth], ""])


def calls(depth: int, allowed: bool, count: int = 500, case: int = 0) -> list[Call]:
    """A denied call breaks one limit of the last hop: the resource, the range or the set."""
    rng, made = random.Random(depth + case), []
    for number in range(count):
        tool = rng.choice(TOOLS)
        last = limits(depth - 1, tool, case)
        path = f"{_folder(tool, case, len(_FOLDERS))}item{number}"
        args = {"amount": rng.randint(0, last.most), "region": rng.choice(last.regions)}
        if not allowed and number % 3 == 0:
            path = f"{last.prefix[:-1]}-not/item{number}"
        elif not allowed:
            args |= {"amount": last.most + 1} if number % 3 == 1 else {"region": "elsewhere"}
        made.append(Call(tool, path, args))
    return made


def task_calls(case: int) -> list[Call]:
    return calls(TASK_DEPTH, True, TASK_CALLS, case)


def scope(hop: int, case: int = 0) -> list[dict[str, Any]]:
    return [
        {
            "actions": tool,
            "resources": f"doc:{prefix}**",
            "args": {"amount": {"min": 0, "max": most}, "region": {"one_of": regions}},
        }
        for tool in TOOLS
        for prefix, most, regions in [limits(hop, tool, case)]
    ]


def agent(hop: int) -> str:
    return f"agent:worker{hop}"


def standing_rights(people: list[str]) -> dict[str, Any]:
    agents = [agent(hop) for hop in range(17)]
    return {
        "tenant": "acme",
        "principals": [*people, *agents],
        "groups": {"group:team": people, "group:staff": ["group:team"], "group:agents": agents},
        "tools": TOOLS,
        "grants": [
            {"id": "staff", "to": "group:staff", "actions": TOOLS, "resources": "doc:**"},
            {"id": "agents", "to": "group:agents", "actions": TOOLS, "resources": "doc:**"},
        ],
    }


def start_chain(gate: Gate, depth: int, **root: Any) -> tuple[str, str]:
    """Returns the last agent and its task."""
    gate.load(standing_rights([PERSON]))
    task = gate.start_task(
        principal=PERSON, agent=agent(0), scope=scope(0), max_handoffs=32, ttl="1d", **root
    )
    for hop in range(1, depth):
        task = gate.delegate(task, by=agent(hop - 1), to=agent(hop), scope=scope(hop))
    return task.agent, task.id
