"""The flow section, read tool by tool, and what it leaves of a right."""

from collections.abc import Collection, Iterable, Iterator

from narrowgate.graph.analysis.view import Layer, View, is_everywhere
from narrowgate.graph.base.flow import UNTRUSTED
from narrowgate.graph.base.prose import listing
from narrowgate.graph.bundles.bundle import Bundle
from narrowgate.graph.live.flow import LabelRule
from narrowgate.graph.live.grants import GrantOrBan
from narrowgate.graph.rights.permissions import Permission
from narrowgate.graph.rights.tools import Tool, is_write
from narrowgate.graph.rules.labels import constrains


def layer_for(view: View, tool: Tool, scope: Iterable[GrantOrBan]) -> Layer:
    roles = view.graph.roles_of(tool.name)
    return {view.key(each): each for each in scope if each.names(tool.name, roles)}


def exceptions_for(view: View, tool: Tool, rule: LabelRule) -> Layer:
    usable = (each for each in rule.unless if all(constrains(each, target) for target in tool.targets))
    return layer_for(view, tool, usable)


def writes(tool: Tool, bundles: Iterable[Bundle]) -> bool:
    return is_write(tool.mode, *(bundle.mode_of(tool.name) for bundle in bundles))


def always_asks(view: View, tool: Tool, labels: Collection[str], bundles: Iterable[Bundle]) -> bool:
    is_aimless = writes(tool, bundles) and not (tool.targets or tool.contained)
    return view.graph.flow is not None and UNTRUSTED in labels and is_aimless


def limits_on(view: View, tool: Tool, labels: Collection[str], principal: str) -> Iterator[str]:
    """What flow asks of the tool's calls in a run with these labels, and the labels that they add."""
    if (flow := view.graph.flow) is None:
        return
    flow = flow.of(principal)
    if UNTRUSTED in labels:
        for name, target in tool.targets.items():
            yield f"`{name}` must be {'named' if target.named else 'vouched for'}"
        if tool.contained and (places := flow.spec.get("uncontained")):
            yield f"not contained on {listing(places)}"
    elif not tool.trusted:
        yield f"makes the run {UNTRUSTED}"
    for label, rule in flow.labels.items():
        if label not in labels:
            if sources := layer_for(view, tool, rule.sources):
                yield f"makes the run {label}{_where(sources.values())}"
        elif denied := layer_for(view, tool, rule.denied):
            unless = " or ".join(each.describe() for each in exceptions_for(view, tool, rule).values())
            yield f"denied{_where(denied.values())}, as the run is {label}" + f", but for {unless}" * bool(
                unless
            )


def _where(scope: Collection[Permission]) -> str:
    texts = [text for each in scope if each.resources for text in each.resources.texts]
    return "" if any(map(is_everywhere, scope)) else f" on {listing(texts)}"
