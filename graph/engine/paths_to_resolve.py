"""Which paths an enforcer is asked to follow on the disk. The walk judges what it reports."""

from narrowgate.graph.base.terms import PathTerms
from narrowgate.graph.core.chain import Chain
from narrowgate.graph.core.shell_files import bans_on, readers_for, writers_for
from narrowgate.graph.live.tasks import TaskNode
from narrowgate.graph.live.tenant import TenantGraph
from narrowgate.graph.rights.permissions import Permission
from narrowgate.graph.rights.real_paths import path_of


def paths_to_resolve(
    graph: TenantGraph, subject: str, action: str, task: TaskNode | None, now: int
) -> PathTerms | None:
    """What an enforcer must look up on the disk for a call of this tool."""
    tool = graph.tools.get(action)
    if tool is None:
        return None
    chain = Chain(subject, task)
    holders = graph.holders(chain.holders, now)
    roles = graph.roles_of(action)
    limited: list[Permission] = [
        *(p for hop in chain.hops for p in hop.scope.for_action(action).with_folders()),
        *(
            grant
            for holder in holders
            for grants, _ in holder.grants
            for grant in grants.compiled().with_folders()
            if grant.names(action, roles)
        ),
    ]
    templates = [template for template in tool.templates if template.names_files]
    commands = {*filter(None, [tool.shell]), *(name for each in limited for name in each.command_arguments)}
    if not templates and not limited and not commands:
        return None
    kinds = {template.kind for template in templates}
    tools = [tool]
    if commands:
        kinds.add("file")
        tools = readers_for(graph, tool) + writers_for(graph, tool)
    flow = graph.flow and graph.flow.of(chain.holders[0])
    for rule in flow.labels.values() if flow else ():
        holders += (rule.source_holder, rule.denied_holder)
    holders += [flow.uncontained] if flow and tool.contained else []
    bans = bans_on(graph, holders, tools, now)
    patterns = [pattern for found in bans for pattern in found.ban.resources.all if pattern.kind in kinds]
    return {
        "templates": [template.text for template in templates],
        "arguments": sorted({name for permission in limited for name in permission.path_arguments()}),
        "recursive": tool.enters_folders,
        "banned": sorted({path_of(pattern.anchor) for pattern in patterns} - {""}),
        "sought": sorted({p.stem[-1] for p in patterns if p.stem and (tool.recursive or commands)}),
        "follows_links": tool.follows_links,
        "excludes": tool.excludes,
        "is_write": tool.mode != "read",
        "commands": sorted(commands),
        "cwd": tool.cwd,
    }
