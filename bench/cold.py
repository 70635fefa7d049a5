"""`narrowgate check` as a whole process, beside Pythons that do nothing, or only import a library."""

import compileall
import subprocess
import sys
from pathlib import Path

import narrowgate
from bench.timing import Contender, Target, race

NARROWGATE = str(Path(sys.executable).with_name("narrowgate"))
MODEL = Path(__file__).parents[1] / "fixtures/support.yaml"


def run(folder: Path) -> list[Target]:
    for part in Path(narrowgate.__file__).parent.iterdir():  # as installing a wheel does
        compileall.compile_dir(part, quiet=2)
    subprocess.run([NARROWGATE, "load", MODEL], cwd=folder, check=True, capture_output=True)
    commands = {
        "python -c pass": [sys.executable, "-c", "pass"],
        "import sqlmodel": [sys.executable, "-c", "import sqlmodel"],
        "narrowgate check": [NARROWGATE, "check", "user:alice", "read_ticket", "ticket:42"],
    }

    def succeeds(command: list[str]) -> bool:
        return not subprocess.run(command, cwd=folder, capture_output=True).returncode

    took = race({name: Contender(succeeds, [command]) for name, command in commands.items()}, rounds=10)
    for name, timing in took.items():
        print(f"  {name:<18} {timing.median / 1000:6.1f} ms")
    ratio = took["narrowgate check"].median / took["python -c pass"].median
    return [Target("narrowgate check from a cold start / python -c pass", ratio, 20)]
