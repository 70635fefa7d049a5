"""test: the tests in a model file or an OpenFGA store file, each on a fresh gate with a stopped clock."""

import inspect
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Annotated, Any

import typer

from narrowgate.api.cli.common import NO, OK, Reply, command
from narrowgate.api.cli.output import printable
from narrowgate.api.gate import Gate
from narrowgate.graph.base import times
from narrowgate.graph.base.decision import Decision
from narrowgate.graph.base.errors import Fault, InvalidInput, Refused
from narrowgate.graph.base.progress import counted
from narrowgate.graph.base.results import Result
from narrowgate.graph.base.spelling import unknown_key
from narrowgate.graph.base.values import Json, canonical_json, to_json
from narrowgate.loaders.documents import Document, read_document
from narrowgate.loaders.fga.store import Assertion, FgaTest, is_store, read_store
from narrowgate.loaders.scenarios import ADVANCE, Scenario, ScenarioStep, read_suite

# A fixed list, so that a file reaches nothing else on Gate.
CALLS = frozenset(
    {"check", "filter", "tools", "authorize", "complete", "reconcile", "checkpoint", "resolve"}
    | {"add", "remove", "grant", "revoke", "ban", "unban", "offer", "withdraw", "sync_principal"}
    | {"start_task", "delegate", "vouch", "close_task", "task", "tasks"}
    | {"load", "unload", "activate", "deactivate", "rollback"}
    | {"relate", "unrelate", "related", "related_objects", "related_users"}
)
_PATH_ARGUMENTS = {"activate": "path", "load": "source"}
_LET_THROUGH = ("allow", "allow_with_constraints")


@dataclass(frozen=True)
class Failure:
    line: int | None
    step: str
    expected: str
    got: str


@dataclass(frozen=True)
class ScenarioResult:
    """One test. `steps` counts its steps, or an OpenFGA test's assertions."""

    file: str
    name: str
    steps: int
    failures: list[Failure]


def run_file(path: str | Path) -> list[ScenarioResult]:
    """Raises InvalidInput if the model or its tests are malformed, or if it has no tests."""
    document = read_document(path)
    if is_store(document):
        return _run_store(Path(path), document)
    suite = read_suite(document, CALLS)
    _check_argument_names(document, suite.scenarios)
    start = datetime.now(UTC) if suite.now is None else times.to_datetime(suite.now)
    return [
        _run_scenario(document, scenario, start) for scenario in counted(suite.scenarios, "running tests")
    ]


def _check_argument_names(document: Document, scenarios: list[Scenario]) -> None:
    faults = []
    for step in (step for scenario in scenarios for step in scenario.steps):
        if step.call != ADVANCE and step.expect != "invalid":
            known = set(inspect.signature(getattr(Gate, step.call)).parameters) - {"self"}
            unknown = (key for key in step.arguments if key not in known)
            faults += [Fault(unknown_key(key, known), (*step.path, key)) for key in unknown]
    if faults:
        raise document.error(faults)


def _run_scenario(document: Document, scenario: Scenario, start: datetime) -> ScenarioResult:
    """It stops at its first failure, since later steps rest on earlier ones."""
    run, failures = _Run(document, start), []
    with run.gate:
        run.gate._load_document(document)
        for step in scenario.steps:
            got = run.take(step)
            if not got.meets(step):
                failures.append(
                    Failure(document.line_of(step.path), step.call, _expected(step), got.told_for(step))
                )
                break
    return ScenarioResult(str(document.file), scenario.name, len(scenario.steps), failures)


@dataclass(frozen=True)
class _Got:
    """What a step gave, in the terms of `expect`."""

    value: str | bool | list[str]
    reason: str | None = None
    message: str | None = None
    fields: Json = field(default_factory=dict)  # of a task, an approval or a sealed handoff's answer

    def meets(self, step: ScenarioStep) -> bool:
        if isinstance(step.expect, dict):
            return canonical_json(self._fields_in(step.expect)) == canonical_json(step.expect)
        if step.expect is None:
            return isinstance(self.value, list) or self.value in ("success", True, *_LET_THROUGH)
        return self.value == step.expect and step.reason in (None, self.reason)

    def told_for(self, step: ScenarioStep) -> str:
        if isinstance(step.expect, dict) and self.fields:
            return to_json(self._fields_in(step.expect) or self.fields)
        return str(self)

    def _fields_in(self, expected: Json) -> Json:
        return {name: self.fields[name] for name in expected if name in self.fields}

    def __str__(self) -> str:
        return _words(self.value, self.reason) + (f": {self.message}" if self.message else "")


def _expected(step: ScenarioStep) -> str:
    return "success" if step.expect is None else _words(step.expect, step.reason)


def _words(value: str | bool | list[str] | Json | None, reason: str | None = None) -> str:
    if isinstance(value, dict):
        return to_json(value)
    text = f"[{', '.join(value)}]" if isinstance(value, list) else str(value).lower()
    return f"{text} ({reason})" if reason else text


class _Run:
    def __init__(self, document: Document, now: datetime) -> None:
        self.now = now
        self.gate = Gate(clock=lambda: self.now)
        self._folder = document.file.parent if document.file else Path()
        self._latest: dict[str, str] = {}  # the ids that later steps may leave out

    def take(self, step: ScenarioStep) -> _Got:
        try:
            result = self._advance(step) if step.call == ADVANCE else self._call(step)
        except Refused as refusal:
            return _Got("refused", refusal.reason, refusal.message)
        except InvalidInput as error:
            return _Got("invalid", message=str(error))
        if isinstance(result, Decision):
            if step.call == "authorize" and result.outcome in _LET_THROUGH:
                self._latest["decision_id"] = result.id
            elif step.call == "authorize" and result.outcome == "approval_required" and result.approval_id:
                self._latest["approval_id"] = result.approval_id
            return _Got(str(result.outcome), result.reason, result.message)
        answer = result.users if step.call == "related_users" else result
        if isinstance(answer, list):
            return _Got([str(item) for item in answer])
        if isinstance(answer, Result | dict):
            return _Got("success", fields=answer if isinstance(answer, dict) else answer.to_dict())
        return _Got(answer if isinstance(answer, bool) else "success")

    def _advance(self, step: ScenarioStep) -> Any:
        try:
            self.now += timedelta(microseconds=step.arguments["by"])
        except OverflowError:
            raise InvalidInput("the clock would pass the year 9999") from None

    def _call(self, step: ScenarioStep) -> Any:
        method = getattr(self.gate, step.call)
        signature = inspect.signature(method)
        implied = {name: id for name, id in self._latest.items() if name in signature.parameters}
        arguments: dict[str, Any] = implied | step.arguments
        if (name := _PATH_ARGUMENTS.get(step.call)) and isinstance(arguments.get(name), str):
            arguments[name] = self._folder / arguments[name]
        try:
            signature.bind(**arguments)
        except TypeError as error:
            raise InvalidInput(f"{step.call}: {error}") from None
        return method(**arguments)


def _run_store(path: Path, document: Document) -> list[ScenarioResult]:
    tests = read_store(path).tests
    faults = [] if tests else [Fault("the file has no tests", ("tests",))]
    faults += (
        Fault("the test asserts nothing", ("tests", n)) for n, t in enumerate(tests) if not t.assertions
    )
    if faults:
        raise document.error(faults)
    return [_run_store_test(path, test) for test in counted(tests, "running tests")]


def _run_store_test(path: Path, test: FgaTest) -> ScenarioResult:
    with Gate.from_file(path) as gate:
        for fact in test.tuples:
            gate.relate(fact.user, fact.relation, fact.object, condition=fact.condition, context=fact.context)
        failures = [
            Failure(assertion.line, str(assertion), _words(assertion.expected), str(got))
            for assertion in test.assertions
            if (got := _answer(gate, assertion)).value != assertion.expected
        ]
    return ScenarioResult(str(path), test.name, len(test.assertions), failures)


def _answer(gate: Gate, assertion: Assertion) -> _Got:
    question = (*assertion.arguments, assertion.context)
    try:
        if assertion.query == "list_users":
            return _Got(gate.related_users(*question).users)
        return _Got((gate.related if assertion.query == "check" else gate.related_objects)(*question))
    except InvalidInput as error:
        return _Got("invalid", message=str(error))


@command("test")
def run_tests(
    files: Annotated[list[str], typer.Argument(help="Model files, or OpenFGA store files.")],
) -> Reply:
    """Run the tests that model files carry."""

    results, faults = [], list[Fault]()
    for file in counted(files, "testing files"):
        try:
            results += run_file(file)
        except InvalidInput as error:
            faults += error.faults
    if faults:
        raise InvalidInput(faults)
    lines = []
    for result in results:
        lines.append(f"{'FAIL' if result.failures else 'ok  '} {result.file}: {result.name}")
        for failure in result.failures:
            lines.append(f"     {result.file}:{failure.line}: {failure.step}")
            lines += [f"       expected {failure.expected}", f"       got      {failure.got}"]
    failed = sum(bool(result.failures) for result in results)
    passed = len(results) - failed
    data = {"passed": passed, "failed": failed, "tests": [asdict(result) for result in results]}
    text = "\n".join([*map(printable, lines), f"{passed} passed, {failed} failed"])
    return Reply(data, text, NO if failed else OK)
