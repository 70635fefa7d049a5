"""A decision, told as a tree from the person down to the call."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from narrowgate.graph.decision import Decision
from narrowgate.graph.edges import Link
from narrowgate.graph.prose import listing
from narrowgate.graph.rights.permissions import MALFORMED, Permission
from narrowgate.graph.values import Json


@dataclass(frozen=True)
class Step:
    """One level of the tree: a line, and what is worth knowing about it."""

    text: str
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Explanation:
    decision: Decision
    steps: list[Step]
    """The principal, each task down the chain, and last the call."""

    def to_dict(self) -> Json:
        return {"decision": self.decision.to_dict(), "steps": [dict(vars(step)) for step in self.steps]}

    @classmethod
    def from_dict(cls, data: Json) -> "Explanation":
        return cls(Decision.from_dict(data["decision"]), [Step(s["text"], s["notes"]) for s in data["steps"]])

    def __str__(self) -> str:
        lines = [str(self.decision), ""]
        for depth, step in enumerate(self.steps):
            lines.append("   " * (depth - 1) + "└─ " * bool(depth) + step.text)
            rail = "│" if depth < len(self.steps) - 1 else " "
            lines += (f"{'   ' * depth}{rail} {note}" for note in step.notes)
        return "\n".join(lines)


def explain(decision: Decision, makers: Mapping[int, str], afterwards: list[str]) -> Explanation:
    """`makers` says who made each revision, where that is known; `afterwards` is what came of the call."""
    path = decision.path
    agents = {link.target: link.source for link in path if link.relation == "performs"}
    principal = decision.principal or decision.subject
    steps, told = [Step(principal, list(_rights(principal, path, makers)))], {principal}
    giver = principal
    for link in (link for link in path if link.relation in ("starts", "delegates")):
        agent = agents[link.target]
        until = f"until {link.carries.get('expires_at')}"
        if link.relation == "starts":
            text = f"started {link.target} for {agent}, {until} (origin {link.carries.get('origin')})"
            notes = [f"scope: {_describe(permission)}" for permission in _relevant(link, decision.action)]
        else:
            text = f"{giver} handed {link.target} to {agent}, {until}"
            notes = list(link.carries.get("narrowed", ()))[:8] or ["gives up nothing"]
        steps.append(Step(text, notes + ([] if agent in told else list(_rights(agent, path, makers)))))
        giver, told = agent, told | {agent}
    return Explanation(decision, [*steps, _call(decision, path, afterwards)])


def _rights(holder: str, path: tuple[Link, ...], makers: Mapping[int, str]) -> Iterator[str]:
    """The grants and bans on the path that reach this holder, each with the groups it comes through."""
    through: dict[str, list[str]] = {holder: []}
    queue = [holder]
    memberships: dict[str, list[str]] = {}
    for link in (link for link in path if link.relation == "member"):
        memberships.setdefault(link.source, []).append(link.target)
    for name in queue:
        for group in memberships.get(name, ()):
            if group not in through:
                through[group] = [*through[name][-4:], group]
                queue.append(group)
    for link in path:
        if link.relation in ("grant", "ban") and link.source in through:
            verb = "may" if link.relation == "grant" else "may not"
            details = [f"{link.relation} {link.carries['id']}"]
            details += [f"through {' > '.join(through[link.source])}"] * (link.source != holder)
            details += [f"made by {makers[link.revision]}"] if link.revision in makers else []
            yield f"{holder} {verb} {_describe(link.carries)} ({', '.join(details)})"


def _relevant(task: Link, action: str) -> list[Json]:
    scope: list[Json] = task.carries.get("scope", [])
    return ([permission for permission in scope if action in permission["actions"]] or scope)[:5]


def _describe(permission: Json) -> str:
    try:
        return Permission(permission).describe()
    except MALFORMED:
        return "do anything: the stored rule cannot be read"


def _call(decision: Decision, path: tuple[Link, ...], afterwards: list[str]) -> Step:
    target = listing(decision.resources) or decision.resource
    text = f"{decision.subject} asked for {decision.action}" + (f" on {target}" if target else "")
    arguments = [f"{name}={value!r}" for name, value in decision.to_dict()["args"].items()]
    notes = [f"with {listing(arguments, 8)}"] if arguments else []
    notes += [
        f"{link.source} {link.relation} {link.target}"
        for link in path
        if link.relation in ("contains", "includes")
    ][:12]
    for entry in decision.policy:
        rule = f", rule {entry['rule']}" if entry.get("rule") else ""
        notes.append(
            f"under bundle {entry['id']} version {entry['version']} ({entry['release_identity']}){rule}"
        )
    notes += (f"constraint {c['name']} = {c['value']!r}, from {c['rule']}" for c in decision.constraints)
    return Step(f"{text}: {decision.outcome}", notes + afterwards)
