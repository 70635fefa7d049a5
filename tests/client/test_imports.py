"""What a process loads, and so waits for, when it needs no store."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import narrowgate
from tests.http.conftest import REFUND, ROOT

HEAVY = {"sqlalchemy", "alembic", "networkx"}
USE_A_CLIENT = f"""
from narrowgate import *
url, key, model = sys.argv[1:]
with Client(url, key) as client:
    assert client.check(**{REFUND})
    assert client.task({ROOT!r}) in client.tasks()
    assert client.who_can("refund", args={REFUND["args"]})
    assert client.preview(model).added

    @client.guard
    def refund(order_id, amount):
        return "sent"

    with client.acting("agent:triage", {ROOT!r}):
        assert refund(900, 40) == "sent"
    assert client.explain(client.log(kind="check").records[0].id).decision
"""


def loaded_by(code, *arguments):
    program = f"import sys\n{code}\nprint(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", program, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return set(done.stdout.split())


def test_a_client_loads_no_database_or_graph_library(server, gate, admin, tmp_path):
    model = tmp_path / "newcomers.yaml"
    model.write_text(f"tenant: {gate.tenant}\nprincipals: [user:carol]\n")
    assert not HEAVY & loaded_by(USE_A_CLIENT, server.url, admin, model)


def test_a_gate_loads_the_database_library_and_not_yet_the_graph_library():
    loaded = loaded_by("from narrowgate import Gate; Gate().tasks()")
    assert "sqlalchemy" in loaded and "networkx" not in loaded


def test_the_package_alone_loads_nothing_more():
    loaded = loaded_by("import narrowgate")
    assert {name for name in loaded if name.startswith(("narrowgate", "pydantic"))} == {"narrowgate"}


def test_the_wire_loads_only_the_base():
    loaded = loaded_by("import narrowgate.api.wire.operation")
    assert not (HEAVY | {"pydantic", "yaml"}) & loaded
    assert {name.split(".")[2] for name in loaded if name.startswith("narrowgate.graph.")} == {"base"}


def test_a_type_checker_sees_the_names_that_are_exported():
    imports = ast.walk(ast.parse(Path(narrowgate.__file__).read_text()))
    typed = {node.asname for node in imports if isinstance(node, ast.alias) and node.asname}
    assert typed == set(narrowgate.__all__) <= set(dir(narrowgate))
    with pytest.raises(AttributeError):
        narrowgate.Gates  # noqa: B018
