"""One set of cases, against the guards of both languages."""

import asyncio
import json

import pytest
import yaml

from narrowgate import ApprovalRequired, Client, Denied, NarrowgateError
from narrowgate.api.enforce import ToolCall, aenforce
from tests.typescript.conftest import HERE, run

CASES = yaml.safe_load((HERE / "cases.yaml").read_text("utf-8"))


async def behave(step, permit):
    does = step.get("does", "")
    permit.sent, permit.is_error = does != "throw unsent", does in ("throw answered", "return error")
    if does.startswith("throw"):
        raise (FileNotFoundError if does == "throw disk" else ValueError)(
            f"it broke with {permit.credential}"
        )
    if does == "hang":
        await asyncio.Future()
    results = {
        "echo": permit.args,
        "return error": "error",
        "return secret": {"token": permit.credential},
        "return stream": {"rows": iter([1])},
    }
    return results[does] if does else step.get("returns")


def described(error):
    if isinstance(error, Denied):
        return {"error": "Withheld" if error.ran else "Denied", "reason": error.reason}
    if isinstance(error, TimeoutError):
        return {"error": "timeout"}
    return {"error": type(error).__name__ if isinstance(error, NarrowgateError) else "own"}


async def in_python(client, reviewer, task, steps):
    seen, approval_id = [], None
    for step in steps:
        if "answer" in step:
            reviewer.resolve(approval_id, by="user:mia", decision=step["answer"])
        seen.append({"ran": False})

        async def tool(permit, step=step):
            seen[-1]["ran"] = True
            return await behave(step, permit)

        call = ToolCall(
            "agent:desk",
            step["call"],
            task,
            step.get("args", {}),
            constraints={"max_results": lambda found, most: found[:most]} if "cuts" in step else None,
            credentials=(lambda _, step=step: step["secret"]) if "secret" in step else None,
        )
        try:
            seen[-1]["result"] = await aenforce(client, call, tool)
        except Exception as error:
            approval_id = error.approval_id if isinstance(error, ApprovalRequired) else None
            seen[-1] |= described(error)
    return seen


@pytest.mark.parametrize("language", ["python", "typescript"])
@pytest.mark.parametrize("case", CASES)
def test_both_guards_do_the_same(case, language, tenant, request):
    (gate, access), steps = tenant, CASES[case]
    task = gate.start_task(principal="user:alice", agent="agent:desk", scope="*").id
    if language == "python":
        with Client(access["url"], access["key"]) as client:
            seen = asyncio.run(in_python(client, gate, task, steps))
    else:
        folder, given = request.getfixturevalue("installed"), json.dumps({"task": task, "steps": steps})
        seen = json.loads(run("node", "tests/run_case.mjs", folder=folder, given=given, **access))

    told = ("result", "error", "reason", "ran")
    assert seen == [{"ran": True} | {key: step[key] for key in told if key in step} for step in steps]
    outcomes = [record.outcome for record in gate.log(task=task, kind="outcome").records]
    assert outcomes[::-1] == [status for step in steps for status in step["logged"]]
