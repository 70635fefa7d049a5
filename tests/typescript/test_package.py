"""The tests beside this file are plain JavaScript, so nothing that they show rests on types."""

import json
import os
import re
import shutil
import subprocess
import tomllib

import pytest

from narrowgate import Gate
from tests.http.servers import serving
from tests.support.manual import blocks
from tests.support.shared_data import ROOT
from tests.typescript.conftest import HERE, PACKAGE, run

TSC = [PACKAGE / "node_modules/.bin/tsc", "--typeRoots", PACKAGE / "node_modules/@types", "--types", "node"]


@pytest.mark.parametrize("name", sorted(file.name for file in HERE.glob("*.test.mjs")))
def test_in_node(name, installed, tenant):
    report = run("node", "--test-reporter=tap", f"tests/{name}", folder=installed, **tenant[1])
    assert re.search(r"^# pass [1-9]", report, re.M)


def test_the_guide_type_checks_against_the_packed_types_and_runs(installed, tmp_path):
    (installed / "guide.mts").write_text("\n".join(blocks(ROOT / "docs/guides/typescript.md", "ts")))
    shutil.copy(HERE / "types.mts", installed)
    options = ["--strict", "--skipLibCheck", "--module", "nodenext", "--target", "es2023"]
    run(*TSC, *options, "guide.mts", "types.mts", folder=installed)

    db, program = tmp_path / "store.db", installed / "guide.mjs"
    with Gate(db, "acme") as gate, serving(db) as url:
        gate.load(ROOT / "fixtures/support.yaml")
        program.write_text(program.read_text().replace("http://127.0.0.1:8700", url))
        environment = os.environ | {"NARROWGATE_KEY": gate.create_key("runtime").key}
        with subprocess.Popen(["node", program], env=environment, stdout=subprocess.PIPE, text=True) as node:
            try:
                assert node.stdout.readline().startswith("allowed by decision")
                approval_id = re.search(r"approve (\S+) --by user:mia", node.stdout.readline())[1]
                gate.resolve(approval_id, by="user:mia", decision="approved")
                assert node.wait(60) == 0
            finally:
                node.kill()
        assert [record.outcome for record in gate.log(kind="outcome").records] == ["succeeded"] * 2


def test_a_commonjs_project_compiles_and_runs(installed):
    (installed / "old.ts").write_text(
        'import { guard } from "narrowgate";\nimport { guarded } from "narrowgate/ai";\n'
        'console.log(guard.name, guarded.name, require("narrowgate/package.json").name);\n'
    )
    options = ["--strict", "--skipLibCheck", "--module", "commonjs", "--target", "es2022"]
    run(*TSC, *options, "old.ts", folder=installed)
    assert run("node", "old.js", folder=installed) == "guard guarded narrowgate\n"


def test_it_has_the_version_of_the_python_package():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert json.loads((PACKAGE / "package.json").read_text())["version"] == project["version"]


def test_the_lock_file_names_no_registry():
    packages = json.loads((PACKAGE / "package-lock.json").read_text())["packages"]
    assert len(packages) > 10
    assert [name for name, package in packages.items() if "resolved" in package] == []
