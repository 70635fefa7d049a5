"""A model file's contents, validated, each entry with its place in the file."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

from narrowgate.graph.base.edges import Edge
from narrowgate.graph.base.errors import Fault, InvalidInput, KeyPath
from narrowgate.graph.bundles.bundle import Bundle
from narrowgate.graph.changes.draft import Draft
from narrowgate.graph.changes.profiles import ProfileSpec
from narrowgate.graph.changes.specs import BanSpec, HandoffSpec, LinkSpec, StartSpec, ToolSpec

ANY_TENANT = "*"
UNNAMED = "\u2217"  # the tenant of a model for any, until it is given one: a name cannot hold a star


@dataclass
class ModelTask:
    path: KeyPath
    spec: StartSpec | HandoffSpec
    delegations: list["ModelTask"] = field(default_factory=list)


@dataclass
class ModelBundle:
    bundle: Bundle
    locate: Callable[[Iterable[Fault]], InvalidInput]  # gives faults in the bundle their files and lines


@dataclass
class Model:
    tenant: str
    links: list[tuple[KeyPath, LinkSpec]] = field(default_factory=list)
    tools: list[tuple[KeyPath, str, ToolSpec]] = field(default_factory=list)
    rules: list[tuple[KeyPath, BanSpec]] = field(default_factory=list)
    tasks: list[ModelTask] = field(default_factory=list)
    profiles: list[tuple[KeyPath, str, ProfileSpec]] = field(default_factory=list)
    bundles: list[tuple[KeyPath, ModelBundle]] = field(default_factory=list)
    # The `flow` section, and what else the file takes from other files, as makers of edges for an owner.
    imports: list[tuple[KeyPath, Callable[[Draft, str], list[Edge]]]] = field(default_factory=list)
    # Every principal, group, role and tool that the file declares, even in an entry that is at fault.
    declared: set[str] = field(default_factory=set)
    containers: set[str] = field(default_factory=set)  # the empty ones too
    faults: list[Fault] = field(default_factory=list)

    def of(self, tenant: str) -> "Model":
        """A model for any tenant, as this one's. Any other stays as it is."""
        if self.tenant != UNNAMED:
            return self
        unnamed, node = f"tenant:{UNNAMED}", f"tenant:{tenant}"
        links = [
            (p, e.model_copy(update={"target": node}) if e.target == unnamed else e) for p, e in self.links
        ]
        rules = [(p, r.model_copy(update={"to": node}) if r.to == unnamed else r) for p, r in self.rules]
        return replace(self, tenant=tenant, links=links, rules=rules)
