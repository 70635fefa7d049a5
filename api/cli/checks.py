"""check, explain and tools."""

from typing import Annotated, Literal

import typer

from narrowgate.api.cli.common import EXIT_CODES, Reply, Store, command
from narrowgate.api.cli.inputs import (
    Action,
    ArgPairs,
    ArgsJson,
    FactPairs,
    FactsJson,
    InArchive,
    Resource,
    json_object,
    open_archive,
)
from narrowgate.api.cli.output import printable, say
from narrowgate.api.gate import Gate
from narrowgate.graph.base.errors import InvalidInput

Subject = Annotated[str, typer.Argument(help="Who asks, such as agent:billing.")]
InTask = Annotated[str | None, typer.Argument(help="The task that an agent works in.")]


@command("check")
def check(
    store: Store,
    subject: Subject,
    action: Action,
    resource: Resource = None,
    task: InTask = None,
    args: ArgsJson = None,
    arg: ArgPairs = None,
    facts: FactsJson = None,
    fact: FactPairs = None,
    trace_id: Annotated[str | None, typer.Option(metavar="ID", help="Logged with the decision.")] = None,
    explain: Annotated[bool, typer.Option("--explain", help="Show the chain behind the answer.")] = False,
) -> Reply:
    """Decide one call, and log the decision. It spends nothing."""
    arguments, known = json_object("--args", args, arg), json_object("--facts", facts, fact)
    target = None if resource == "-" else resource
    with store.open() as gate:
        decision = gate.check(subject, action, target, task, arguments, facts=known, trace_id=trace_id)
        explanation = gate.explain(decision) if explain else None
    data = decision.to_dict()
    if explanation:
        data["steps"], lines = explanation.to_dict()["steps"], [str(explanation), ""]
    else:
        lines = [printable(str(decision))]
        lines += (f"constraint {c['name']} = {c['value']!r}, from {c['rule']}" for c in decision.constraints)
    if store.model is None:
        lines.append(f"decision {decision.id}")
    return Reply(data, "\n".join(lines).rstrip(), EXIT_CODES[decision.outcome])


@command("explain", model=False)
def explain(
    store: Store,
    as_json: bool,
    decision_id: Annotated[str, typer.Argument(help="As `check` or `log` printed it.")],
    format: Annotated[Literal["mermaid", "dot"] | None, typer.Option(help="Print it as a picture.")] = None,
    archive: InArchive = None,
) -> Reply:
    """Tell why a logged decision came out as it did."""
    if format and as_json:
        raise InvalidInput("give --format or --json, not both")
    if archive is not None:
        explanation = open_archive(store, archive).explain(decision_id)
    else:
        with store.open() as gate:
            explanation = gate.explain(decision_id)
    tell = {None: explanation.__str__, "mermaid": explanation.to_mermaid, "dot": explanation.to_dot}[format]
    return Reply(explanation.to_dict(), tell().removesuffix("\n"))


@command("tools")
def tools(gate: Gate, subject: Subject, task: InTask = None) -> Reply:
    """List the tools to show the model."""
    names = gate.tools(subject, task)
    if not names and (problem := _why_none(gate, subject, task)):
        say(f"warning: {printable(problem)}", stderr=True)
    return Reply(names, "\n".join(names))


def _why_none(gate: Gate, subject: str, task: str | None) -> str | None:
    try:
        return gate.what_can(subject, task).problem
    except InvalidInput as error:
        return str(error)
