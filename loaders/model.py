"""Reading a model file. Every entry is validated on its own, so that all faults are found in one go."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

from narrowgate.graph.base import limits, names
from narrowgate.graph.base.errors import Fault, InvalidInput, KeyPath
from narrowgate.graph.base.progress import counted
from narrowgate.graph.base.spelling import unknown_key
from narrowgate.graph.base.validation import listed
from narrowgate.graph.changes.fields import validate
from narrowgate.graph.changes.flow import flow_edges
from narrowgate.graph.changes.flow_specs import FlowSpec
from narrowgate.graph.changes.model import ANY_TENANT, UNNAMED, Model, ModelTask
from narrowgate.graph.changes.profiles import ProfileSpec, parse_profile
from narrowgate.graph.changes.specs import BanSpec, GrantSpec, HandoffSpec, LinkSpec, StartSpec, ToolSpec
from narrowgate.loaders.documents import Document, Source, read_document
from narrowgate.loaders.imports import import_bundle, import_relations
from narrowgate.loaders.toolsets import read_toolset, role_of

T = TypeVar("T")

_SECTIONS = {"tenant", "principals", "groups", "resources", "tools", "roles", "grants", "bans", "tasks"}
_IMPORT_SECTIONS = {"bundles", "relations"}
_TEST_SECTIONS = {"now", "tests"}


@dataclass
class _ReadModel(Document):
    """Stands for its file, which is then not read again for each tenant."""

    model: Model = field(kw_only=True)


def read_shared_model(source: Source) -> Document:
    """Raises the faults that it would have in every tenant."""
    document = read_document(source)
    if not is_shared(document):
        advice = f'write `tenant: "{ANY_TENANT}"`, and `{names.ALL_MEMBERS}` for all its members'
        raise document.error([Fault(f"a model for many tenants names none of them; {advice}", ("tenant",))])
    model = read_model(document)
    if model.faults:
        raise document.error(model.faults)
    return _ReadModel(document.data, document.file, document._lines, model=model)


def is_shared(document: Document) -> bool:
    """Whether it is a model for any tenant."""
    return isinstance(document.data, Mapping) and document.data.get("tenant") == ANY_TENANT


def read_model(document: Document) -> Model:
    """Raises only if the file names no tenant. Other faults are in `Model.faults`, for the load to add to."""
    if isinstance(document, _ReadModel):
        return document.model
    data = document.data
    if not isinstance(data, Mapping):
        raise document.error([Fault("a model is a mapping, with at least a `tenant`")])
    known = _SECTIONS | {"flow", "profiles", "toolsets"} | _IMPORT_SECTIONS | _TEST_SECTIONS
    reader = _ModelReader(
        Model(""), [Fault(unknown_key(key, known), (str(key),)) for key in data if key not in known]
    )
    if data.get("tenant") is None:
        raise document.error([*reader.model.faults, Fault("is required", ("tenant",))])
    stated = UNNAMED if is_shared(document) else data["tenant"]
    reader.model.tenant = reader.attempt(("tenant",), names.parse_tenant, stated) or ""
    if not reader.model.tenant:
        raise document.error(reader.model.faults)
    reader.read(data)
    reader.read_imports(document)
    return reader.model


class _ModelReader:
    def __init__(self, model: Model, faults: list[Fault]) -> None:
        self.model = model
        self.model.faults = faults
        self._task_ids: set[str] = set()

    def attempt(self, path: KeyPath, parse: Callable[[Any], T], value: Any) -> T | None:
        try:
            return parse(value)
        except InvalidInput as error:
            self.model.faults += error.under(*path)
            return None

    def read(self, data: Mapping[str, Any]) -> None:
        for path, item in _items(("principals",), data.get("principals")):
            self._member(path, item, f"tenant:{self.model.tenant}")
        for path, group, members in self._sections(data, "groups", partial(names.parse_typed, kind="group")):
            self.model.declared.add(group)
            for place, item in _items(path, members):
                self._member(place, item, group)
        for path, container, contents in self._sections(data, "resources", names.parse_name):
            self.model.containers.add(container)
            for place, item in _items(path, contents):
                self._link(place, {"source": container, "relation": "contains", "target": item})
        for path, role, included in self._sections(data, "roles", partial(names.parse_typed, kind="role")):
            self.model.declared.add(role)
            for place, item in _items(path, included):
                self._link(place, {"source": role, "relation": "includes", "target": item})
        self._tools(data)
        self._toolsets(data.get("toolsets"))
        for path, name, terms in self._sections(data, "profiles", parse_profile):
            if profile := self.attempt(path, partial(validate, ProfileSpec), terms):
                self.model.profiles.append((path, name, profile))
        for section, kind in (("grants", GrantSpec), ("bans", BanSpec)):
            for path, item in _items((section,), data.get(section)):
                if rule := self.attempt(path, partial(self._rule, kind), item):
                    self.model.rules.append((path, rule))
        # A bare `flow:` turns it on too: a blank restriction must not mean none.
        stated = {} if data.get("flow") is None else data["flow"]
        if "flow" in data and (flow := self.attempt(("flow",), self._flow, stated)):
            self.model.imports.append((("flow",), partial(flow_edges, flow)))
        self.model.tasks = self._tasks(("tasks",), data.get("tasks"), None)

    def _rule(self, kind: type[BanSpec], item: Any) -> BanSpec:
        if isinstance(item, Mapping) and item.get("to") == names.ALL_MEMBERS:
            return validate(kind, {**item, "to": f"tenant:{self.model.tenant}"})
        rule = validate(kind, item)
        self._refuse_named_tenant("to", [rule.to])
        return rule

    def _flow(self, stated: Any) -> FlowSpec:
        flow = validate(FlowSpec, stated)
        self._refuse_named_tenant("reviewers", flow.reviewers)
        return flow

    def _refuse_named_tenant(self, key: str, holders: list[str]) -> None:
        is_named = any(name.startswith("tenant:") and name != names.ALL_MEMBERS for name in holders)
        if is_named and self.model.tenant == UNNAMED:
            message = f"a model for any tenant names none; write {names.ALL_MEMBERS}"
            raise InvalidInput([Fault(message, (key,))])

    def read_imports(self, document: Document) -> None:
        data = document.data
        for path, item in _items(("bundles",), data.get("bundles")):
            if listed := self.attempt(path, partial(import_bundle, document), item):
                self.model.bundles.append((path, listed))
        if data.get("relations") is not None:
            path = ("relations",)
            if edges := self.attempt(path, partial(import_relations, document), data["relations"]):
                self.model.imports.append((path, edges))

    def _sections(
        self, data: Mapping[str, Any], section: str, parse_key: Callable[[Any], str]
    ) -> Iterator[tuple[KeyPath, str, Any]]:
        entries = {} if data.get(section) is None else data[section]
        if not isinstance(entries, Mapping):
            self.model.faults.append(Fault("expected a mapping from each name to what it holds", (section,)))
            return
        for key, value in counted(entries.items(), f"reading {section}"):
            if name := self.attempt((section, key), parse_key, key):
                yield (section, key), name, value

    def _member(self, path: KeyPath, item: Any, target: str) -> None:
        times = dict(item) if isinstance(item, Mapping) else {"name": item}
        if "name" not in times or times.keys() & {"source", "relation", "target"}:
            message = "expected a name such as user:alice, with no space after its colon, or {name, ttl}"
            self.model.faults.append(Fault(message, path))
            return
        link = self._link(
            path, {"source": times.pop("name"), "relation": "member", "target": target, **times}
        )
        if link and target.startswith("tenant:"):
            self.model.declared.add(link.source)

    def _link(self, path: KeyPath, fields: dict[str, Any]) -> LinkSpec | None:
        try:
            link = validate(LinkSpec, fields)
        except InvalidInput as error:
            # The file has no `source` or `target` key to point at.
            inner = ((f, () if f.path[:1] in (("source",), ("target",)) else f.path) for f in error.faults)
            self.model.faults += (Fault(fault.message, (*path, *keys)) for fault, keys in inner)
            return None
        self.model.links.append((path, link))
        return link

    def _tools(self, data: Mapping[str, Any]) -> None:
        entries: list[tuple[KeyPath, str | None, Any]]
        if isinstance(data.get("tools"), Mapping):
            entries = list(self._sections(data, "tools", names.parse_action))
        else:
            items = _items(("tools",), data.get("tools"))
            entries = [(path, self.attempt(path, names.parse_action, name), None) for path, name in items]
        for path, name, fields in entries:
            if name is not None:
                self.model.declared.add(f"tool:{name}")
                tool = self.attempt(path, partial(validate, ToolSpec), {} if fields is None else fields)
                # A tool at fault is still offered, so that its tasks report only their own faults.
                self.model.tools.append((path, name, tool or ToolSpec()))

    def _toolsets(self, items: Any) -> None:
        """A tool that the file defines keeps that definition, which then says what role it is in."""
        defined = {name: tool for _, name, tool in self.model.tools}
        for path, item in _items(("toolsets",), items):
            for name, fields in (self.attempt(path, read_toolset, item) or {}).get("tools", {}).items():
                if name not in defined:
                    defined[name] = validate(ToolSpec, fields)
                    self.model.tools.append((path, name, defined[name]))
                    self.model.declared.add(f"tool:{name}")
                if role := role_of(defined[name].stored()):
                    self.model.declared.add(role)
                    self._link(path, {"source": role, "relation": "includes", "target": name})

    def _tasks(self, path: KeyPath, items: Any, parent: tuple[str, str] | None) -> list[ModelTask]:
        tasks = (self._task(place, item, parent) for place, item in _items(path, items))
        return [task for task in tasks if task is not None]

    def _task(self, path: KeyPath, item: Any, parent: tuple[str, str] | None) -> ModelTask | None:
        faults = self.model.faults
        if not isinstance(item, Mapping) or len(path) > 2 * (limits.HANDOFFS + 1):
            faults.append(Fault(f"expected a mapping, at most {limits.HANDOFFS} handoffs deep", path))
            return None
        fields = {key: value for key, value in item.items() if key != "delegations"}
        spec: StartSpec | HandoffSpec | None
        if parent is None:
            spec = self.attempt(path, partial(validate, StartSpec), fields)
        else:
            spec = self.attempt(
                path, partial(validate, HandoffSpec), {"task": parent[0], "by": parent[1], **fields}
            )
        problem = self._misplaced(fields, spec, parent)
        faults += [Fault(problem[1], (*path, problem[0]))] if problem else []
        if spec is None or problem:
            # Its delegations can still be checked for their own faults.
            self._tasks((*path, "delegations"), item.get("delegations"), ("task:parent", "agent:parent"))
            return None
        self._task_ids.add(spec.id)
        agent = spec.agent if isinstance(spec, StartSpec) else spec.to
        return ModelTask(
            path, spec, self._tasks((*path, "delegations"), item.get("delegations"), (spec.id, agent))
        )

    def _misplaced(
        self, fields: dict[str, Any], spec: StartSpec | HandoffSpec | None, parent: tuple[str, str] | None
    ) -> tuple[str, str] | None:
        if "id" not in fields:
            return "id", "is required: a file's tasks need ids"
        if parent is not None and "task" in fields:
            return "task", "a delegation's parent is the task that it is listed under"
        if spec is not None and spec.id in self._task_ids:
            return "id", f"{spec.id} is in the file twice"
        return None


def _items(path: KeyPath, value: Any) -> Iterator[tuple[KeyPath, Any]]:
    items = listed(value)
    if items is value and isinstance(items, list | tuple):
        yield from (((*path, index), item) for index, item in enumerate(counted(items, "reading entries")))
    elif isinstance(items, list):
        yield from ((path, item) for item in items)
