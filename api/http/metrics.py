"""Prometheus metrics. Anyone may read them, so no label names a tenant or holds a caller's text."""

import os
from functools import cache

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest, multiprocess

SHARED_FOLDER = "PROMETHEUS_MULTIPROC_DIR"  # where several workers keep their counts
_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5, 10)


class Metrics:
    def __init__(self) -> None:
        self._registry = own = CollectorRegistry()
        requests = Histogram(
            "narrowgate_request_seconds",
            "Time to answer.",
            ["route", "status"],
            registry=own,
            buckets=_BUCKETS,
        )
        decisions = Counter("narrowgate_decisions", "Decisions returned.", ["outcome"], registry=own)
        # Finding a labelled metric costs more than updating it.
        self.requests, self.decisions = cache(requests.labels), cache(decisions.labels)
        self.check_commits = Counter(
            "narrowgate_check_commits", "Log commits shared by checks.", registry=own
        )
        self.tenant_loads = Counter("narrowgate_tenant_loads", "Tenants loaded into memory.", registry=own)
        if SHARED_FOLDER in os.environ:
            self._registry = CollectorRegistry()
            multiprocess.MultiProcessCollector(self._registry)  # type: ignore[no-untyped-call]

    def render(self) -> bytes:
        return generate_latest(self._registry)
