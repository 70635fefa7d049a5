"""What a new scope adds to the scopes above it, what it gives up, and what in it is useless."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from itertools import islice

from narrowgate.graph.base import limits
from narrowgate.graph.base.errors import Witness
from narrowgate.graph.base.prose import listing
from narrowgate.graph.base.values import Json
from narrowgate.graph.base.work import Allowance, TooComplex, Work, spend
from narrowgate.graph.live.tasks import TaskNode
from narrowgate.graph.live.tenant import TenantGraph
from narrowgate.graph.narrowing.search import Permissions, Search
from narrowgate.graph.rights.constraints import Constraint
from narrowgate.graph.rights.permissions import NO_PERMISSIONS, Permission, PermissionIndex, Scope

_MOST_HINTS = 4


def binding_hops(graph: TenantGraph, scope: Scope, chain: Sequence[TaskNode]) -> list[TaskNode]:
    """The chain without those tasks that plainly admit all that `scope` does, which no search need ask."""
    search, binding = Search(graph, Work(limits.HANDOFF_STEPS // 8)), list(chain)
    with suppress(TooComplex), Allowance(limits.MATCHING_STEPS // 4):
        for hop in chain:
            if _is_plainly_under(search, scope, hop.scope):
                binding.remove(hop)
    return binding


def find_widening(search: Search, scope: Scope, chain: Sequence[TaskNode]) -> tuple[TaskNode, Witness] | None:
    """A call that something in `scope` lets in and a task above denies. Raises TooComplex."""
    for permission in scope.permissions:
        read = None
        for action in permission.actions:
            tool = search.graph.tools[action]
            for hop in reversed(chain):
                above = hop.scope.for_action(action)
                if _plainly_among(search, permission, above, inherits=True):
                    continue
                alone = PermissionIndex([permission])
                read = read or cache(partial(_as_inherited_by, permission))
                hints: list[str] = []
                if permission.resources is None:
                    hints += islice(search.examples(tool, above), _MOST_HINTS)
                    above = PermissionIndex(_on_any_resource(other) for other in above)
                if witness := search.find_call(tool, [alone], above, read=read, try_first=hints):
                    return hop, witness
    return None


def given_up(search: Search, scope: Scope, chain: Sequence[TaskNode]) -> list[str]:
    """Lines that say what the chain holds and `scope` does not. Raises TooComplex if it finds none."""
    dropped, lines = [], []
    try:
        for action in sorted(held_tools(search.graph, chain), key=lambda a: (a in scope.by_action, a)):
            own = scope.for_action(action)
            held = [hop.scope.for_action(action) for hop in reversed(chain)]
            if _gives_up(search, action, held, own):
                if own:
                    lines.append(f"keeps only {listing([permission.describe(action) for permission in own])}")
                else:
                    dropped.append(action)
            elif any(permission.pass_only for permission in own) and _gives_up(
                search, action, [_usable(held[0]), *held[1:]], _usable(own)
            ):
                lines.append(f"may pass on {action}, but no longer use all of it")
    except TooComplex:
        if not dropped and not lines:
            raise
        lines.append("may give up more: the scopes are too complex to compare in full")
    return [f"gives up {listing(dropped, most=20)}", *lines] if dropped else lines


def held_tools(graph: TenantGraph, chain: Sequence[TaskNode]) -> set[str]:
    return graph.tools.keys() & set.intersection(*(set(hop.scope.by_action) for hop in chain))


def find_warnings(graph: TenantGraph, scope: Scope, chain: Sequence[TaskNode]) -> list[str]:
    """Permissions that can never apply, or that add nothing, as far as a short search can tell."""
    warnings: list[str] = []
    with suppress(TooComplex), Allowance(limits.MATCHING_STEPS // 4):
        search = Search(graph, Work(limits.HANDOFF_STEPS // 8))
        pointless: set[Permission] = set()
        for permission in reversed(scope.permissions):
            if not any(_can_apply(search, permission, action, chain) for action in permission.actions):
                warnings.insert(0, f"{permission.describe()} can never apply")
            elif wider := next(_wider_beside(search, permission, scope, pointless), None):
                warnings.insert(0, f"{permission.describe()} adds nothing to {wider.describe()}")
                pointless.add(permission)
    return warnings


def _gives_up(search: Search, action: str, held: list[Permissions], own: Permissions) -> bool:
    if search.has_plain_call(search.graph.tools[action], held, own):
        return True
    for above in held:
        if all(_plainly_among(search, permission, own) for permission in above):
            return False
    return search.find_call(search.graph.tools[action], held, own) is not None


def _usable(permissions: Permissions) -> Permissions:
    return PermissionIndex(permission for permission in permissions if not permission.pass_only)


def _can_apply(search: Search, permission: Permission, action: str, chain: Sequence[TaskNode]) -> bool:
    tool, alone = search.graph.tools[action], PermissionIndex([permission])
    above = [hop.scope.for_action(action) for hop in reversed(chain)]
    if search.has_plain_call(tool, [alone, *above]):
        return True
    binding = [group for group in above if not _plainly_among(search, permission, group)]
    return search.find_call(tool, [alone, *binding], NO_PERMISSIONS) is not None


def _wider_beside(
    search: Search, permission: Permission, scope: Scope, skip: set[Permission]
) -> Iterator[Permission]:
    for other in _near(search, scope.for_action(permission.actions[0]), permission):
        search.work.spend()
        if other is permission or other in skip or other.pass_only > permission.pass_only:
            continue
        spend((len(permission.actions) + len(other.actions)) // 16)
        if set(permission.actions).issubset(other.actions):
            tool = search.graph.tools[permission.actions[0]]
            if not search.find_call(tool, [PermissionIndex([permission])], PermissionIndex([other])):
                yield other


def _near(search: Search, permissions: Permissions, to: Permission) -> Iterable[Permission]:
    """Those of `permissions` that could cover the first resource pattern of `to`."""
    if permissions.is_small or not (to.resources and to.resources.texts):
        return permissions
    text = to.resources.all[0].text
    return permissions.near(search.graph.containers.above(text)) if ":" in text else permissions


def _is_plainly_under(search: Search, scope: Scope, above: Scope) -> bool:
    for permission in scope.permissions:
        for action in permission.actions:
            if not _plainly_among(search, permission, above.for_action(action)):
                return False
    return True


def _plainly_among(search: Search, narrow: Permission, others: Permissions, inherits: bool = False) -> bool:
    for wide in _near(search, others, narrow):
        search.work.spend()
        if _plainly_within(narrow, wide, inherits):
            return True
    return False


def _plainly_within(narrow: Permission, wide: Permission, inherits: bool) -> bool:
    """A quick test for the usual case, true only if the search would find nothing. False proves nothing."""
    spend(1 + len(wide.args) // 4)
    if wide.resources is not None:
        spend(len(narrow.resources.all) // 2 if narrow.resources else len(wide.resources.all) // 32)
        if narrow.resources is None:
            if not inherits and "*" not in wide.resources.texts:
                return False
        elif not all(map(wide.resources.plainly_includes, narrow.resources.all)):
            return False
    for name, constraint in wide.args.items():
        own = narrow.args.get(name)
        if not (inherits if own is None else own.plainly_implies(constraint)):
            return False
    return True


def _on_any_resource(permission: Permission) -> Permission:
    spend(4 + permission.size)
    return Permission({"actions": [], "args": {name: c.spec for name, c in permission.args.items()}})


def _as_inherited_by(child: Permission, above: Permission) -> Permission:
    """`above`, without the arguments and operators that `child` leaves out and so inherits."""
    spend(4 + above.size)
    shared = above.args.keys() & child.args.keys()
    return Permission({"actions": [], "args": {n: _kept(child.args[n], above.args[n]) for n in shared}})


def _kept(child: Constraint, above: Constraint) -> Json:
    if child.choices is not None:
        return above.spec
    kept = {key: operand for key, operand in above.spec.items() if key in child.spec}
    if child.each and above.each:
        kept["each"] = _kept(child.each, above.each)
    return kept | {"optional": above.may_be_absent}
