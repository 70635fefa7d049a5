"""Helpers for the sentences in messages and explanations."""

from collections.abc import Callable, Collection
from itertools import islice
from typing import Any


def listing(items: Collection[Any], most: int = 5, spell: Callable[[Any], str] = str) -> str:
    texts = map(spell, islice(items, most))
    shown = ", ".join([text if len(text) <= 200 else text[:197] + "..." for text in texts])
    return shown if len(items) <= most else f"{shown} and {len(items) - most} more"
