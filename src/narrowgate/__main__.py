"""The `narrowgate` command, and `python -m narrowgate`."""

import gc
import sys


def main() -> int:
    # A hook runs around every tool call of an agent, and cannot wait for the other commands to be imported.
    match sys.argv[1:]:
        case ["hook", agent, *rest] if (
            not agent.startswith("-") and len(rest) % 2 == 0 and set(rest[::2]) <= {"--db", "--model"}
        ):
            from narrowgate.api.hooks.entry import run

            options = dict(zip(rest[::2], rest[1::2], strict=True))
            return run(agent, options.get("--db"), options.get("--model"))
    # Imports leave no garbage, yet the collector would spend a third of a short command looking for it.
    gc.disable()
    from narrowgate.api import cli

    gc.freeze()
    gc.enable()
    return cli.main()


if __name__ == "__main__":
    sys.exit(main())
