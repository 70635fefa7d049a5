"""The versions of bundles that a store keeps, as callers see them."""

from dataclasses import dataclass

from narrowgate.graph import times
from narrowgate.graph.edges import edge_key
from narrowgate.graph.live.tenant import TenantGraph
from narrowgate.graph.policy.active import read_kept
from narrowgate.graph.policy.bundle import Bundle
from narrowgate.graph.store.history import History
from narrowgate.graph.values import Json


@dataclass(frozen=True)
class BundleVersion:
    id: str
    version: str
    release_identity: str
    digest: str
    active: bool
    agents: list[str]
    """Whom it binds. With none, it binds all."""
    activations: list[Json]
    """Each time that it was put in force: `at`, `by` and `revision`."""
    warnings: list[str]
    content: Json

    def to_dict(self) -> Json:
        return dict(vars(self))

    @classmethod
    def from_dict(cls, data: Json) -> "BundleVersion":
        return cls(**{name: data[name] for name in cls.__dataclass_fields__})


def list_versions(graph: TenantGraph, history: History) -> list[BundleVersion]:
    kept = sorted(edges[0] for edges in graph.labelled.get("keeps", {}).values())
    return [describe_version(graph, history, read_kept(edge)) for edge in kept]


def describe_version(graph: TenantGraph, history: History, bundle: Bundle) -> BundleVersion:
    activations = [
        {"at": times.to_text(change.at), "by": change.actor, "revision": edge.added}
        for edge in history.versions(edge_key("activates", "", "", bundle.id))
        if edge.carried()["version"] == bundle.version and (change := history.change(edge.added))
    ]
    return BundleVersion(
        id=bundle.id,
        version=bundle.version,
        release_identity=bundle.release_identity,
        digest=bundle.digest,
        active=any(
            edge.carried()["version"] == bundle.version for edge in graph.named("activates", bundle.id)
        ),
        agents=sorted(bundle.agents),
        activations=activations,
        warnings=list(bundle.warnings),
        content=bundle.to_dict(),
    )
