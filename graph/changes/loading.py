"""Applying a model: the difference from the last load of its name, all or nothing."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from pydantic import computed_field

from narrowgate.graph.base.edges import LOAD, TASK_RELATIONS, Edge
from narrowgate.graph.base.errors import Fault, InvalidInput, KeyPath, Refused, quoted
from narrowgate.graph.base.progress import counted
from narrowgate.graph.base.prose import listing
from narrowgate.graph.base.results import Result
from narrowgate.graph.base.spelling import affordable, did_you_mean, nearest
from narrowgate.graph.base.values import digest, to_json
from narrowgate.graph.base.work import Work
from narrowgate.graph.bundles import active
from narrowgate.graph.bundles.bundle import Bundle
from narrowgate.graph.changes import handoffs, profiles, writes
from narrowgate.graph.changes.bundles import activation, keep
from narrowgate.graph.changes.cautions import cautions
from narrowgate.graph.changes.draft import Draft
from narrowgate.graph.changes.flow import flow_faults, warnings_for
from narrowgate.graph.changes.model import Model, ModelBundle, ModelTask
from narrowgate.graph.changes.past import Past
from narrowgate.graph.changes.specs import GrantSpec
from narrowgate.graph.gaps.search import GapSearch
from narrowgate.graph.live.grants import GrantOrBan
from narrowgate.graph.live.tasks import TaskNode
from narrowgate.graph.live.tenant import TenantGraph
from narrowgate.graph.rights.permissions import MALFORMED
from narrowgate.graph.rights.placeholders import ANYONE, PRINCIPAL, SWITCH, USER, may_have_placeholders

_SCOPE_REASONS = ("unknown_tool", "widens_scope", "not_narrower", "too_complex")
_MOST_LINES = 20


@dataclass(frozen=True)
class LoadReport(Result):
    name: str
    revision: int
    added: list[str]
    ended: list[str]
    kept_ended: list[str]
    """In the file, but ended by a call, which a load never undoes."""
    warnings: list[str]
    other_names: list[str]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def changed(self) -> bool:
        return bool(self.added or self.ended)

    def __str__(self) -> str:
        summary = f"{len(self.added)} added, {len(self.ended)} ended" if self.changed else "no change"
        lines = [f"{self.name}: {summary} (revision {self.revision})"]
        for mark, items in (
            ("+", self.added),
            ("-", self.ended),
            ("stays ended by a call:", self.kept_ended),
        ):
            lines += (f"  {mark} {item}" for item in items[:_MOST_LINES])
            lines += [f"  {mark} and {len(items) - _MOST_LINES} more"] * (len(items) > _MOST_LINES)
        lines += (f"warning: {warning}" for warning in self.warnings)
        lines += [f"also loaded: {listing(self.other_names, _MOST_LINES)}"] * bool(self.other_names)
        return "\n".join(lines)


def load(draft: Draft, past: Past, name: str, model: Model) -> LoadReport:
    """Raises InvalidInput with every fault that it finds; the caller then undoes the draft."""
    marker = draft.edge(
        draft.graph.node, "loads", f"model:{digest(name)[:16]}", label=name, owner=LOAD + name
    )
    return _Load(draft, past, name, model).apply({marker.key: ((), marker)})


def unload(draft: Draft, past: Past, name: str) -> LoadReport:
    if not draft.graph.named("loads", name):
        loaded = listing(sorted(draft.graph.labelled.get("loads", ()))) or "none"
        raise InvalidInput(f"no model called {quoted(name)} is loaded; those loaded are: {loaded}")
    return _Load(draft, past, name, Model(draft.graph.tenant)).apply({})


Wanted = dict[str, tuple[KeyPath, Edge]]


class _Load:
    def __init__(self, draft: Draft, past: Past, name: str, model: Model) -> None:
        self.draft, self.graph, self.past = draft, draft.graph, past
        self.name, self.owner, self.model = name, LOAD + name, model
        self.faults = list(model.faults)
        self.hints = Work()
        self.bans: list[tuple[KeyPath, Edge]] = []
        self.kept_ended: list[str] = []
        self.warnings: list[str] = []

    def apply(self, wanted: Wanted) -> LoadReport:
        self._collect(wanted)
        owned = self.past.owned_by(self.owner)
        self._apply_edges(wanted, [edge for edge in owned if edge.relation not in TASK_RELATIONS])
        self._check_references()
        self._check_restrictions()
        stated = {task.spec.id for task in _every(self.model.tasks)}
        for edge in owned:
            if (
                edge.target not in stated
                and edge.relation in TASK_RELATIONS
                and edge.id not in self.draft.ended
            ):
                handoffs.close(self.draft, self.past, edge.target, self.owner)
        for task in counted(self.model.tasks, "starting tasks"):
            self._apply_task(task)
        for path, name, profile in self.model.profiles:
            self._check_profile(path, name, profile)
        if self.faults:
            raise InvalidInput(self.faults)
        if self.draft:
            profiles.expire_outdated(self.draft)
        return LoadReport(
            self.name,
            self.draft.revision if self.draft else self.graph.revision,
            _lines(list(self.draft.added.values())),
            _lines([edge for edge, _ in self.draft.ended.values()]),
            self.kept_ended,
            self.warnings,
            sorted(self.graph.labelled.get("loads", {}).keys() - {self.name}),
        )

    @contextmanager
    def _at(self, path: KeyPath, bundle: ModelBundle | None = None) -> Iterator[None]:
        """Gathers the faults of one entry. Those of a bundle lie in its own files."""
        try:
            yield
        except InvalidInput as error:
            self.faults += (bundle.locate(error.faults) if bundle else error).under(*path)

    def _collect(self, wanted: Wanted) -> None:
        def want(path: KeyPath, edge: Edge) -> None:
            first_path, first = wanted.setdefault(edge.key, (path, edge))
            if first != edge:
                self.faults.append(
                    Fault(f"says something else of the same thing as {Fault('', first_path).key}", path)
                )

        for path, name, tool in self.model.tools:
            want(path, writes.tool_edge(self.draft, name, tool, self.owner))
        for path, link in counted(self.model.links, "preparing links"):
            try:
                want(path, writes.link_edge(self.draft, link, self.owner))
            except InvalidInput as error:
                self.faults += error.under(*path)
        for path, rule in counted(self.model.rules, "preparing grants and bans"):
            kind = "grant" if isinstance(rule, GrantSpec) else "ban"
            with self._at(path):
                rule_id = rule.id or f"{kind}-{digest(rule.stored())[:16]}"
                want(path, edge := writes.rule_edge(self.draft, rule, rule_id, self.owner))
                self.bans += [(path, edge)] * (kind == "ban")
        for path, listed in self.model.bundles:
            with self._at(path, listed):
                keep(self.draft, listed.bundle)
                want(path, activation(self.draft, listed.bundle, self.owner))
        for path, name, profile in self.model.profiles:
            want(path, profiles.profile_edge(self.draft, name, profile, self.owner))
        for path, edges in self.model.imports:
            with self._at(path):
                for edge in edges(self.draft, self.owner):
                    want(path, edge)

    def _apply_edges(self, wanted: Wanted, owned: list[Edge]) -> None:
        stale = []
        for edge in owned:
            if (entry := wanted.get(key := edge.key)) and _is_unchanged(edge, entry[1]):
                del wanted[key]
            else:
                stale.append(edge)
        supports = list(_ban_supports(self.graph, stale))
        self.draft.end(stale, self.owner)
        for edge in filter(_has_braces_as_text, stale):
            self.warnings.append(
                f"in {edge}, {USER} or {PRINCIPAL} was plain text. In the file it is a placeholder, "
                f"unless its constraint has `{SWITCH}: false`"
            )
        revoked = self.past.revoked_among(wanted) if wanted else set()
        for key, (path, edge) in counted(wanted.items(), "adding edges"):
            others = self.graph.versions_of(edge)
            if key in revoked:
                self.kept_ended.append(str(edge))
            elif edge.label is not None and others and not writes.says_the_same(edge, others[0]):
                owner = others[0].owner
                maker = (
                    f"the model {quoted(owner.removeprefix(LOAD))}" if owner.startswith(LOAD) else "a call"
                )
                self.faults.append(
                    Fault(f"{maker} already defines {quoted(edge.label)}, and differently", path)
                )
            else:
                self.draft.add(edge)
        for edge, ban in supports:
            if not self.graph.versions_of(edge) and self.graph.named("ban", ban):
                self.warnings.append(f"ending {edge} lifts the ban {ban} from what it reached that way")
        for edge in stale:
            if edge.relation == "ban" and not self.graph.versions_of(edge):
                self.warnings.append(f"the {edge} is lifted")

    def _check_references(self) -> None:
        for path, link in self.model.links:
            if link.relation == "member" and link.target != self.graph.node:
                self._require(link.source, path)
            elif link.relation == "includes":
                self._require(link.target, path)
        for path, _, tool in self.model.tools:
            with self._at(path):
                writes.check_required_relation(self.graph, tool)
        for path, rule in counted(self.model.rules, "checking grants and bans"):
            self._require(rule.to, (*path, "to"))
            for index, action in enumerate(rule.actions):
                if "*" not in action:
                    name = action if action.startswith("role:") else f"tool:{action}"
                    self._require(name, (*path, "actions", index))
            if isinstance(rule, GrantSpec) and rule.args:
                with self._at(path):
                    writes.check_constrained_arguments(self.graph, rule.actions, rule.args)

    def _check_restrictions(self) -> None:
        # After a fault, a tool that the file declares may be missing, and would be reported as unknown.
        if any(fault.path[:1] in (("tools",), ("principals",), ("roles",)) for fault in self.faults):
            return
        search = GapSearch(self.graph, self.draft.now, containers=self.model.containers)
        at_fault = {fault.path[:2] for fault in self.faults}
        added = {edge.key for edge in self.draft.added.values() if edge.relation == "ban"}
        for path, ban in self.bans:
            if path not in at_fault and self.graph.versions_of(ban):
                with self._at(path):
                    gaps = search.in_rule(GrantOrBan(ban))
                    if faults := [gap.fault for gap in gaps if gap.is_certain]:
                        raise InvalidInput(faults)
                    self.warnings += cautions(search, ban) if ban.key in added else ()
        if self.graph.flow and any(path == ("flow",) for path, _ in self.model.imports):
            with self._at(("flow",)):
                if faults := list(flow_faults(search, self.graph.flow)):
                    raise InvalidInput(faults)
        in_force = _readable_bundles(self.graph)
        for path, listed in self.model.bundles:
            if listed.bundle in in_force:
                in_force.remove(listed.bundle)
                with self._at(path, listed):
                    search.check_bundle(listed.bundle)
                    warnings = search.warnings_for(listed.bundle)
                    self.warnings += (f"bundle {listed.bundle.id}: {warning}" for warning in warnings)
        for bundle in in_force if self.draft else ():
            self._check_earlier_bundle(search, bundle)

    def _check_earlier_bundle(self, search: GapSearch, bundle: Bundle) -> None:
        """A bundle may come first. Its slip then shows when a load brings the name that it was meant for."""
        edges = self.draft.added.values()
        brought = {edge.label if edge.relation == "offers" else edge.source for edge in edges}
        brought -= {edge.label for edge, _ in self.draft.ended.values() if edge.relation == "offers"}
        with suppress(InvalidInput):  # past the limit, which lint reports
            for gap in search.in_bundle(bundle):
                if gap.is_certain and gap.slip_for and gap.slip_for in brought:
                    self.faults.append(Fault(f"mend the active bundle {bundle.id} first: {gap.fault}"))
                else:
                    self.warnings.append(f"bundle {bundle.id}: {gap.fault}")

    def _require(self, name: str, path: KeyPath) -> None:
        graph, (kind, _, rest) = self.graph, name.partition(":")
        if name in self.model.declared or kind == "tenant":
            return
        if kind == "tool":
            is_known, section = rest in graph.tools, "tools"
        elif kind in ("group", "role"):
            is_known, section = name in (graph.members if kind == "group" else graph.roles), f"{kind}s"
        else:
            is_known, section = bool(graph.members.between(name, graph.node)), "principals"
        if not is_known:
            known = affordable(self.model.declared, self.hints)
            meant = nearest(name, (other for other in known if other.startswith(f"{kind}:")))
            problem = f"{name} is neither under `{section}` in the file, nor in the store"
            self.faults.append(Fault(problem + did_you_mean(meant), path))

    def _check_profile(self, path: KeyPath, name: str, profile: profiles.ProfileSpec) -> None:
        self._require(profile.principal, (*path, "principal"))
        self._require(profile.agent, (*path, "agent"))
        with self._at(path):
            try:
                warnings = [
                    *handoffs.Review(self.graph, profile).warnings(profile.principal, ()),
                    *warnings_for(self.graph, profile),
                ]
            except Refused as refusal:
                raise InvalidInput([Fault(str(refusal), ("scope",))]) from None
            self.warnings += (f"profile {name}: {warning}" for warning in warnings if self.draft)

    def _apply_task(self, task: ModelTask) -> None:
        spec, path = task.spec, task.path
        try:
            if self.past.has_task(self.graph, spec.id):
                earlier = self.past.find_task(self.graph, spec.id)
                request = handoffs.request_digest(self.graph, spec)
                if not (
                    earlier and (earlier.is_archived or earlier.edge.carried().get("request") == request)
                ):
                    raise InvalidInput(
                        f"{spec.id} exists, and a task cannot be changed; give the new one a new id"
                    )
                self._warn_if_ended(earlier)
            else:
                made = handoffs.make(self.draft, self.past, spec, spec.id, self.owner)
                self.warnings += (f"{made.id}: {warning}" for warning in made.edge.carried()["warnings"])
        except Refused as refusal:
            self.faults.append(
                Fault(str(refusal), (*path, "scope") if refusal.reason in _SCOPE_REASONS else path)
            )
        except InvalidInput as error:
            self.faults += error.under(*path)
        else:
            for child in task.delegations:
                self._apply_task(child)

    def _warn_if_ended(self, task: TaskNode) -> None:
        parent_has_ended = bool(task.above) and task.edge.source not in self.graph.tasks.edges
        if (task.closed or task.expired) and not parent_has_ended:
            how = "was closed" if task.closed else "has expired"
            self.warnings.append(f"{task.id} {how}, and a load reopens no task; give a new one a new id")


def _readable_bundles(graph: TenantGraph) -> list[Bundle]:
    try:
        return list(active.active_bundles(graph))
    except MALFORMED:  # every call is denied until it is replaced
        return []


def _every(tasks: list[ModelTask]) -> Iterator[ModelTask]:
    for task in tasks:
        yield task
        yield from _every(task.delegations)


def _is_unchanged(stored: Edge, stated: Edge) -> bool:
    if (stored.source, stored.data, stored.not_before) != (stated.source, stated.data, stated.not_before):
        return False
    return stored.expires_at == stated.expires_at or "ttl" in stored.carried()


def _lines(edges: Sequence[Edge]) -> list[str]:
    return [str(edge) for edge in edges if edge.relation not in ("loads", "performs", "keeps", "tracks")]


def _ban_supports(graph: TenantGraph, edges: list[Edge]) -> Iterator[tuple[Edge, str]]:
    """Each of these edges through which a ban reaches something, with that ban's id."""
    if not edges or not graph.labelled.get("ban"):
        return
    found: dict[tuple[str, str], list[str]] = {}
    for edge in edges:
        if edge.relation in ("member", "contains", "includes"):
            through = edge.relation, edge.target if edge.relation == "member" else edge.source
            if through not in found:
                found[through] = _bans_through(graph, *through)
            yield from ((edge, ban) for ban in found[through])


def _has_braces_as_text(edge: Edge) -> bool:
    """As it was stored before there were placeholders."""
    if not may_have_placeholders(edge.data):
        return False
    data = edge.carried()
    rights = [data] if edge.relation == "grant" else data.get("scope", ())
    specs = (spec for right in rights for spec in right.get("args", {}).values())
    return any(SWITCH not in spec and may_have_placeholders(to_json(spec)) for spec in specs)


def _bans_through(graph: TenantGraph, relation: str, name: str) -> list[str]:
    if relation == "member":
        groups = graph.members.below([name]) if name != graph.node else ()  # a non-member can do nothing
        bans = [ban for group in groups if group in graph.bans for ban in graph.bans[group].every()]
    elif relation == "contains":
        lineage = graph.containers.above(name)
        near = (ban for bans in graph.bans.values() for ban in bans.compiled().near(lineage))
        bans = [ban for ban in near if ban.covers(lineage) and "*" not in ban.resources.texts]
        personal = (ban for bans in graph.bans.values() for ban in bans.bound_to(ANYONE))
        bans += (ban for ban in personal if ban.covers(lineage))
    else:
        roles = graph.roles.above(name).keys()
        bans = [
            ban for bans in graph.bans.values() for ban in bans.every() if not roles.isdisjoint(ban.actions)
        ]
    return sorted({str(ban.edge.label) for ban in bans})
