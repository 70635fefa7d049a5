"""`python -m bench [PART...]` prints each figure, and then each ratio against its target."""

import importlib
import os
import platform
import sys
import tempfile
from pathlib import Path

PARTS = [
    "task",
    "checks",
    "size",
    "warrants",
    "writes",
    "flow",
    "injection",
    "scale",
    "log_scale",
    "retention",
    "service",
    "fairness",
    "gateway",
    "hooks",
    "cold",
]


def main(parts: list[str]) -> int:
    if not set(parts) <= set(PARTS):
        print(f"the parts are: {', '.join(PARTS)}", file=sys.stderr)
        return 2
    print(f"Python {platform.python_version()} on {platform.machine()}, {os.cpu_count()} cores")
    targets = []
    for part in parts or PARTS:
        print(f"\n{part}")
        # Beside the project, since the system's temporary folder may be in memory, where a sync is free.
        with tempfile.TemporaryDirectory(prefix=".bench-", dir=".") as folder:
            targets += importlib.import_module(f"bench.{part}").run(Path(folder).resolve())
    print("", *targets, sep="\n")
    return 0 if all(target.holds for target in targets) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
