"""Printing. Nothing here reads markup, passes a terminal escape on, or wraps a line."""

import json
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from rich.cells import cell_len

from narrowgate.api.cli.progress import make_room

_COLOURS = {
    **dict.fromkeys(["allow", "ok", "healthy"], "green"),
    **dict.fromkeys(["allow_with_constraints", "approval_required", "warning"], "yellow"),
    **dict.fromkeys(["deny", "refused", "error", "FAIL", "unhealthy"], "red"),
}


def say(text: str, *, stderr: bool = False) -> None:
    """On a terminal, a verdict that starts a line is coloured."""
    make_room()
    stream, lines = sys.stderr if stderr else sys.stdout, map(printable, text.split("\n"))
    if not stream.isatty():
        print("\n".join(lines), file=stream, flush=True)
        return
    from rich.console import Console  # slow to import, and slow on long output
    from rich.text import Text

    shown = [Text(line) for line in lines]
    for line in shown:
        first_word = line.plain.partition(" ")[0].removesuffix(":")
        if first_word in _COLOURS:
            line.stylize(f"bold {_COLOURS[first_word]}", 0, len(first_word))
    Console(file=stream, soft_wrap=True).print(Text("\n").join(shown))


def say_json(value: Any) -> None:
    make_room()
    print(json.dumps(value, indent=2, allow_nan=False), flush=True)


def printable(text: str) -> str:
    """Control characters, line breaks included, spelled out as escapes."""
    if text.isprintable():
        return text
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Aligned columns, one line a row however wide, so that grep finds whole names."""
    lines = [[title.upper() for title in header]]
    lines += (["-" if cell is None else printable(str(cell)) for cell in row] for row in rows)
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    padded = (
        (cell + " " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True))
        for line in lines
    )
    return "\n".join("  ".join(cells).rstrip() for cells in padded)
