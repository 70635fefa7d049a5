"""Answering a heavy request in a process of its own. As a program, this module is that process.

Parsing, writing out or freeing a large value is one step of C, during which no other thread of a worker runs.
"""

import os
import pickle
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple

from starlette.responses import Response

from narrowgate.api.gate.serving import ServedGate
from narrowgate.api.http.answers import answer
from narrowgate.api.http.interpreter import collector_paused
from narrowgate.api.http.messages import json_response
from narrowgate.api.wire.operation import OPERATIONS, Operation
from narrowgate.graph.base import limits
from narrowgate.graph.base.errors import NarrowgateError, Unavailable
from narrowgate.graph.base.progress import watched
from narrowgate.graph.identity.callers import tenant_of

# Below these, the work takes less time than a process takes to start.
LARGE_BODY_BYTES = 256 * 1024
LARGE_GRAPH_EDGES = 10_000
LONG_CPU_SECONDS = 0.2


class _ProvedLong(Exception):
    pass


def answer_if_light(
    operation: Operation, text: bytes, gate: ServedGate, answer_here: Callable[[], Response]
) -> Response | None:
    """None if the request is one for `answer_apart`."""
    if operation.body_bytes == limits.FILE_BYTES and len(text) > LARGE_BODY_BYTES:
        return None
    if operation.takes_whole_graph and gate.rough_size() > LARGE_GRAPH_EDGES:
        return None
    if not operation.may_prove_long:
        return answer_here()
    watched.by = partial(_until, time.thread_time() + LONG_CPU_SECONDS)
    try:
        return answer_here()
    except _ProvedLong:
        return None
    finally:
        watched.by = None


def _until(deadline: float, items: Iterable[Any], *_: object) -> Iterator[Any]:
    for item in items:
        if time.thread_time() >= deadline:
            raise _ProvedLong
        yield item


class Job(NamedTuple):
    """It travels through a pipe, since it holds secrets."""

    url: str
    credential: str
    operation: str
    text: bytes
    moment: datetime | None  # of a service that was given a clock


def answer_apart(job: Job) -> Response:
    try:
        done = subprocess.run(
            [sys.executable, "-P", "-m", __name__],
            input=pickle.dumps(tuple(job)),
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
            start_new_session=True,  # Ctrl-C lets the requests under way finish
            check=True,
        )
    except (OSError, subprocess.CalledProcessError) as error:
        raise Unavailable(f"the process for a {job.operation} failed: {error}") from None
    result = pickle.loads(done.stdout)
    if isinstance(result, NarrowgateError):
        raise result
    return json_response(result)


def _do(job: Job) -> bytes:
    """The credential is verified again, as it may have been revoked while the job waited."""
    moment, operation = job.moment, OPERATIONS[job.operation]
    clock = None if moment is None else lambda: moment
    with (
        ServedGate(job.url, tenant_of(job.credential), clock, create=False) as gate,
        gate.called_by(job.credential) as caller,
    ):
        return bytes(
            answer(operation, job.text, gate, caller.in_one_of(operation.roles), lambda _: None).body
        )


def _main() -> None:
    result: bytes | NarrowgateError
    with collector_paused():
        try:
            result = _do(Job(*pickle.load(sys.stdin.buffer)))
        except NarrowgateError as error:
            result = error
        sys.stdout.buffer.write(pickle.dumps(result))
        sys.stdout.buffer.flush()
    os._exit(0)  # freeing a large graph takes seconds


if __name__ == "__main__":
    _main()
