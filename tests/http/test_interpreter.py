"""What a worker does about Python's lock and its garbage collector."""

import asyncio
import gc
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

pytest.importorskip("fastapi")
from narrowgate.api.http import interpreter


def test_threads_switch_often_until_the_last_long_job_ends():
    async def two_jobs():
        shared, ends = interpreter.Interpreter(), [threading.Event(), threading.Event()]
        jobs, intervals = [asyncio.create_task(shared.run(threads, end.wait)) for end in ends], []
        while shared._long_jobs < 2:
            await asyncio.sleep(0.001)
        for job, end in zip(jobs, ends, strict=True):
            intervals.append(sys.getswitchinterval())
            end.set()
            await job
        return intervals

    usual = sys.getswitchinterval()
    with ThreadPoolExecutor(2) as threads:
        assert max(asyncio.run(two_jobs())) < usual / 10
    assert sys.getswitchinterval() == pytest.approx(usual, rel=0.01)


def test_a_full_collection_waits_for_memory_to_double_and_for_jobs_to_end(monkeypatch):
    blocks, collections = [100], []
    monkeypatch.setattr(interpreter, "_QUIET_SECONDS", 0.001)
    monkeypatch.setattr(sys, "getallocatedblocks", lambda: blocks[0])
    monkeypatch.setattr(gc, "collect", lambda: collections.append(blocks[0]))

    async def grow():
        shared, end = interpreter.Interpreter(), threading.Event()
        chore = asyncio.create_task(shared.collect_garbage())
        await asyncio.sleep(0)
        blocks[0] = 199
        await asyncio.sleep(0.02)
        job = asyncio.create_task(shared.run(threads, end.wait))
        await asyncio.sleep(0)
        blocks[0] = 201
        await asyncio.sleep(0.02)
        early = list(collections)
        end.set()
        await job
        while not collections:
            await asyncio.sleep(0.001)
        chore.cancel()
        return early

    usual = gc.get_threshold()
    with ThreadPoolExecutor(1) as threads:
        assert (asyncio.run(grow()), collections) == ([], [201])
    assert gc.get_threshold() == usual
