"""The package as its users get it: packed, and installed in an empty folder."""

import fcntl
import itertools
import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from narrowgate import Gate
from tests.http.servers import serving
from tests.support.shared_data import ROOT

HERE, PACKAGE = Path(__file__).parent, ROOT / "api/typescript"
MANIFEST = json.loads((PACKAGE / "package.json").read_text())
OLDEST_NODE = int(MANIFEST["engines"]["node"].removeprefix(">="))
_numbers = itertools.count()


def run(*command, folder, given=None, **variables):
    environment = os.environ | {f"NARROWGATE_{name.upper()}": value for name, value in variables.items()}
    done = subprocess.run(
        command, cwd=folder, input=given, env=environment, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def has_new_node():
    return int(run("node", "--print", "process.versions.node", folder=HERE).split(".")[0]) >= OLDEST_NODE


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    """The folder. The workers of one run share it."""
    if not (shutil.which("npm") and (PACKAGE / "node_modules").exists() and has_new_node()):
        stop = pytest.fail if os.environ.get("NARROWGATE_REQUIRE_AGENT") == "1" else pytest.skip
        stop(f"the TypeScript package needs Node {OLDEST_NODE} or later, and `make test` to install it")
    base = tmp_path_factory.getbasetemp()
    shared = base.parent if os.environ.get("PYTEST_XDIST_WORKER") else base
    folder = shared / "typescript"
    with (shared / "typescript.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "tests").exists():
            install(folder, shared)
    return folder


def install(folder, downloads):
    run("npm", "pack", "--pack-destination", downloads, folder=PACKAGE)
    (packed,) = downloads.glob("narrowgate-*.tgz")
    pins = MANIFEST["devDependencies"]
    folder.mkdir(exist_ok=True)
    others = [f"{name}@{pins[name]}" for name in ("ai", "zod")]
    quickly = ["--prefer-offline", "--no-audit", "--no-fund", "--ignore-scripts"]
    run("npm", "install", "--prefix", ".", *quickly, packed, *others, folder=folder)
    shutil.copytree(HERE, folder / "tests")


@pytest.fixture(scope="package")
def service(tmp_path_factory):
    """A store, and the URL of its server."""
    db = tmp_path_factory.mktemp("service") / "store.db"
    with serving(db) as url:
        yield db, url


@pytest.fixture
def tenant(service):
    """A new tenant's gate, and what a program needs to reach it."""
    (db, url), name = service, f"shop{next(_numbers)}"
    with Gate(db, name) as gate:
        gate.load(yaml.safe_load((HERE / "model.yaml").read_text().replace("TENANT", name)))
        gate.activate(HERE / "bundle.yaml")
        gate.bind_credential(
            "tickets",
            "user:alice",
            credential_ref="alice-tickets",
            credential_type="oauth",
            effective_principal_ref="tickets:alice",
            granted_scopes=["tickets.read"],
        )
        runtime, reviewer = gate.create_key("runtime"), gate.create_key("reviewer", principal="user:mia")
        yield gate, {"url": url, "key": runtime.key, "reviewer": reviewer.key}
