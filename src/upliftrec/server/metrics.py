"""Prometheus metrics. No label takes its value from a request, so their number is bounded."""

import math
import time
from functools import cache

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    generate_latest,
)

from upliftrec.model.profile import Profile
from upliftrec.server.lists import ListMetrics

_ENDPOINTS = frozenset(
    ("/rerank", "/recommend", "/predict", "/health", "/metrics", "/openapi.json")
)
_SECONDS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        seconds = Histogram(
            "upliftrec_request_seconds",
            "Time from a request's headers to its response.",
            ["endpoint", "status"],
            buckets=_SECONDS,
            registry=registry,
        )
        self._seconds = cache(seconds.labels)
        self.unknown_users = Counter(
            "upliftrec_unknown_users",
            "Lists for user ids that the model did not know.",
            registry=registry,
        )
        self.anonymous_visitors = Counter(
            "upliftrec_anonymous_visitors", "Lists for requests with no user id.", registry=registry
        )
        self.unknown_items = Counter(
            "upliftrec_unknown_items", "Candidates that the model did not know.", registry=registry
        )
        self.reloads = Counter(
            "upliftrec_reloads", "New models and catalogues.", ["outcome"], registry=registry
        )
        for outcome in ("swapped", "refused"):
            self.reloads.labels(outcome)
        self.stale = Gauge("upliftrec_stale", "1 while a newer file is refused.", registry=registry)
        self.loaded_at = Gauge(
            "upliftrec_loaded_timestamp_seconds", "When the last swap was.", registry=registry
        )
        self._data_age = Gauge(
            "upliftrec_data_age_seconds",
            "Time since the last row of the model's log. NaN if the model does not know.",
            registry=registry,
        )
        self.lists = ListMetrics(registry)

    def swapped_in(self, log: Profile | None) -> None:
        """A model that was fitted on `log` has begun to serve."""
        self.loaded_at.set(time.time())
        latest = log.period[1] if log and log.period else math.nan
        self._data_age.set_function(lambda: time.time() - latest)

    def text(self) -> bytes:
        self.lists.add_up()
        return generate_latest(self.registry)

    def observe(self, path: str, status: int, seconds: float) -> None:
        self._seconds(path if path in _ENDPOINTS else "other", status).observe(seconds)
