"""Long commands show a bar on a terminal, and nowhere else."""

import json
import os
import pty
import subprocess
import sys
from contextlib import suppress

import pytest

# As if every command were long.
AT_ONCE = """
import sys
from narrowgate.api.cli import main, progress
progress.QUIET_SECONDS = progress._REDRAW_SECONDS = 0
sys.exit(main())
"""
HIDE_CURSOR, SHOW_CURSOR = "\x1b[?25l", "\x1b[?25h"


def start(line, stderr, term="xterm"):
    return subprocess.Popen(
        [sys.executable, "-c", AT_ONCE, *line.split()],
        stdout=subprocess.PIPE,
        stderr=stderr,
        env=os.environ | {"TERM": term, "COLUMNS": "100"},
    )


def on_a_terminal(line, **options):
    """Standard output, and what the terminal was sent."""
    screen, terminal = pty.openpty()
    shown = b""
    with start(line, terminal, **options) as process, open(screen, "rb", buffering=0) as reader:
        os.close(terminal)
        with suppress(OSError):  # how Linux says that the other end has closed
            while piece := reader.read(65536):
                shown += piece
        return process.stdout.read().decode(), shown.decode()


@pytest.mark.parametrize(
    ("line", "doing"),
    [
        ("load fixtures/support.yaml --db other.db", "adding edges"),
        ("audit verify", "verifying edges"),
        ("who-can read_ticket ticket:42", "trying callers"),
    ],
)
def test_a_terminal_gets_a_bar_beside_a_clean_answer(support, line, doing):
    out, shown = on_a_terminal(f"{line} --json")
    assert json.loads(out) and doing in shown
    assert shown.rindex(SHOW_CURSOR) > shown.rindex(HIDE_CURSOR)


def test_an_error_comes_after_the_last_bar(support, tmp_path):
    (tmp_path / "bad.yaml").write_text("tenant: acme\ngrants: [{to: user:alice, actions: nothing}]")
    _, shown = on_a_terminal("load bad.yaml")
    assert "bad.yaml" in shown.rpartition(SHOW_CURSOR)[2] and "reading entries" in shown


def test_a_pipe_and_a_dumb_terminal_get_none(support):
    assert start("audit verify", subprocess.PIPE).communicate()[1] == b""
    assert on_a_terminal("audit verify", term="dumb")[1] == ""
