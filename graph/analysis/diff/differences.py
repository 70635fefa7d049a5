"""What differs between two graphs, and whom and which tools each difference could bear on."""

from collections.abc import Iterable, Iterator
from functools import cache, cached_property
from itertools import chain

from narrowgate.graph.analysis.view import View, is_everywhere
from narrowgate.graph.base.edges import Edge
from narrowgate.graph.live.grants import GrantOrBan
from narrowgate.graph.live.links import Links
from narrowgate.graph.live.tasks import TaskNode
from narrowgate.graph.live.tenant import TenantGraph
from narrowgate.graph.rights.permissions import Permission

_LABELLED = ("offers", "grant", "ban", "tuple", "defines", "activates", "presets", "restricts")
_NOTES = ("request", "warnings", "narrowed")  # what a task's edge carries that decides nothing


def _edges(graph: TenantGraph) -> Iterator[Edge]:
    for links in (graph.members, graph.containers, graph.roles):
        for name in links.graph:
            yield from links.leaving(name)
    for relation in _LABELLED:
        yield from chain.from_iterable(graph.labelled.get(relation, {}).values())


def _by_content(graph: TenantGraph) -> dict[tuple[object, ...], Edge]:
    """Without the id, the owner and the revision, which decide nothing."""
    return {edge[1:8]: edge for edge in _edges(graph)}


def written_in(*graphs: TenantGraph) -> str:
    """All the text in which a made-up principal's name must not occur, if it is to stand for anyone."""
    return "\n".join(f"{e.source} {e.target} {e.data}" for graph in graphs for e in _edges(graph))


def chain_content(task: TaskNode | None) -> object:
    return task and [
        (edge.source, edge.expires_at, {k: v for k, v in edge.carried().items() if k not in _NOTES})
        for edge in task.chain_edges
    ]


def below(names: Iterable[str], *both: Links) -> set[str]:
    found = set(names)
    return found.union(*(links.below(found) for links in both))


class Differences:
    def __init__(self, old: TenantGraph, new: TenantGraph, now: int) -> None:
        self.old, self.new, self.now = View(old), View(new), now
        self.is_shifted = cache(self._is_shifted)
        before, after = _by_content(old), _by_content(new)
        self.added = [edge for content, edge in after.items() if content not in before]
        self.ended = [edge for content, edge in before.items() if content not in after]
        self.old_tasks = {task.id: task for task in old.tasks.live(now)}
        self.new_tasks = {task.id: task for task in new.tasks.live(now)}

    def of(self, *relations: str) -> list[Edge]:
        return [edge for edge in (*self.added, *self.ended) if edge.relation in relations]

    @cached_property
    def tasks(self) -> set[str]:
        """Those that start, end, or are not the same."""
        old, new = self.old_tasks, self.new_tasks
        return {
            task
            for task in old.keys() | new.keys()
            if not (task in old and task in new and old[task].chain_edges == new[task].chain_edges)
            and chain_content(old.get(task)) != chain_content(new.get(task))
        }

    @cached_property
    def tools(self) -> set[str]:
        """Those that differ for everyone: in what they are, or in the roles that include them."""
        old, new = self.old.graph, self.new.graph
        changed = {str(edge.label) for edge in self.of("offers")}
        if self.of("includes"):
            changed.update(
                tool for tool in new.tools if old.roles_of(tool).keys() != new.roles_of(tool).keys()
            )
        return changed | self.related_tools

    @cached_property
    def related_tools(self) -> set[str]:
        """Those whose relation may now hold elsewhere."""
        tools = self.new.graph.tools.values() if self.of("tuple", "defines") else ()
        return {tool.name for tool in tools if tool.requires}

    @cached_property
    def moved(self) -> dict[str, set[str]]:
        """The names whose containers differ, each with the containers that it gained or lost."""
        old, new = self.old.graph.containers, self.new.graph.containers
        names = sorted(below((edge.target for edge in self.of("contains")), old, new))
        return {name: shift for name in names if (shift := old.above(name).keys() ^ new.above(name).keys())}

    @cached_property
    def _shifted(self) -> set[str]:
        return set().union(*self.moved.values())

    def _is_shifted(self, permission: Permission) -> bool:
        """Whether it covers a container that some name gained or lost."""
        return not is_everywhere(permission) and permission.covers(self._shifted)

    @cached_property
    def by_holder(self) -> dict[str, set[str]]:
        """For each principal or group whose own standing differs, the tools for which it may."""
        everything = self.old.graph.tools.keys() | self.new.graph.tools.keys()
        by_source: dict[str, set[str]] = {}
        for edge in self.of("grant", "ban"):
            rule = GrantOrBan(edge)
            by_source.setdefault(edge.source, set()).update(self.old.tools_of(rule), self.new.tools_of(rule))
        by_source |= dict.fromkeys((edge.source for edge in self.of("member")), everything)
        found: dict[str, set[str]] = {}
        for source, tools in by_source.items():
            for holder in self.old.graph.members.above(source) | self.new.graph.members.above(source):
                found[holder] = found[holder] | tools if holder in found else tools
        return found

    @cached_property
    def personal_tools(self) -> set[str]:
        """Those for which a principal's name matters, as a grant or a ban has a placeholder."""
        views = self.old, self.new
        sets = (held for v in views for held in (*v.graph.grants.values(), *v.graph.bans.values()))
        return {
            tool for held in sets for rule in held.bound_to(None) for v in views for tool in v.tools_of(rule)
        }

    def tools_for(self, holders: Iterable[str]) -> set[str]:
        """The tools for which the standing of these may differ, containers aside."""
        return self.tools.union(*(self.by_holder.get(holder, ()) for holder in holders))
