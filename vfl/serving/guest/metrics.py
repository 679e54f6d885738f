"""What the service counts, for Prometheus. No label holds an id or a value."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import prometheus_client as prometheus
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from vfl.arrays import Floats
from vfl.drift.changes import FALSE_ALARMS, judge_scores
from vfl.drift.profiles import ScoreProfile
from vfl.model.parts import ModelPart
from vfl.run.unmatched import FEDERATED, GUEST_ONLY
from vfl.serving.guest.applicants import known_categories
from vfl.serving.guest.partner import Cause
from vfl.serving.guest.partners import Partners
from vfl.transport.keyring import Keyring
from vfl.transport.tls import DAYS_OF_NOTICE, end_of_chain, is_near

RECENT_SCORES = 10_000
UNMATCHED = "unmatched"
_SECONDS = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10)


class _Recent:
    """A model's latest scores."""

    def __init__(self, profiles: list[ScoreProfile]) -> None:
        self.profiles, self._seen = profiles, 0
        self._scores = np.empty((RECENT_SCORES, len(profiles)))

    def add(self, scores: Floats) -> None:
        places = np.arange(self._seen, self._seen + len(scores)) % RECENT_SCORES
        self._scores[places] = scores
        self._seen += len(scores)

    @property
    def scores(self) -> Floats:
        return self._scores[: self._seen]


class ModelFigures:
    """Those that begin anew with each model."""

    def __init__(self, part: ModelPart, fallback: ModelPart | None, partners: Partners) -> None:
        self.run, self.categorical, self._partners = (
            part.run,
            list(known_categories(part)),
            partners,
        )
        self._recent = {
            model: _Recent(each.profile.scores)
            for model, each in ((FEDERATED, part), (GUEST_ONLY, fallback))
            if each is not None and each.profile is not None
        }

    def note_scores(self, model: str, scores: Floats) -> None:
        """Of the shape (rows, classes)."""
        if model in self._recent:
            self._recent[model].add(scores)

    def collect(self) -> Iterator[Metric]:
        yield from self._stability()
        yield from self._hosts()

    def _stability(self) -> list[Metric]:
        findings = {
            model: judge_scores(recent.profiles, recent.scores, FALSE_ALARMS)
            for model, recent in self._recent.items()
            if len(recent.scores)
        }
        return [
            _gauge(
                "vfl_score_psi",
                f"The population stability index of the last {RECENT_SCORES:,} scores, against "
                "training. It begins anew with each model.",
                "model",
                {model: each.psi for model, each in findings.items()},
            ),
            _gauge(
                "vfl_scores_shifted",
                "1 if those scores have shifted by more than chance can explain.",
                "model",
                {model: each.change is not None for model, each in findings.items()},
            ),
        ]

    def _hosts(self) -> list[Metric]:
        partners, snapshot = self._partners, self._partners.snapshots.current
        headers = {host: table.header for host, table in snapshot.tables.items()}
        statuses = {host: each.status for host, each in partners.each.items() if each.status}
        figures: list[tuple[str, str, dict[str, Any]]] = [
            (
                "vfl_host_ready",
                "1 if the host can answer.",
                {host: partners.absence(host, snapshot) is None for host in partners.each},
            ),
            (
                "vfl_host_behind",
                "1 while the host has not sealed again for another host's new data.",
                {host: partners.is_behind(host) for host in partners.each},
            ),
            (
                "vfl_lookups_today",
                "The lookups that the host has answered since 00:00 UTC, by the guest's count.",
                {host: each.tally.today for host, each in partners.each.items()},
            ),
            (
                "vfl_lookups_left",
                "What is left of the host's max_lookups today, by its own count.",
                {host: each.lookups_left for host, each in statuses.items()},
            ),
            (
                "vfl_table_rows",
                "The rows in the host's table.",
                {host: each.rows for host, each in headers.items()},
            ),
            (
                "vfl_table_sealed_timestamp_seconds",
                "When the host sealed its table.",
                {host: each.sealed for host, each in headers.items()},
            ),
            (
                "vfl_host_changed",
                "1 if the host's data is unlike that of training.",
                {host: each.has_changed for host, each in headers.items()},
            ),
        ]
        return [_gauge(name, text, "host", values) for name, text, values in figures]


class Metrics(Collector):
    # Of the model in use.
    model: ModelFigures

    def __init__(self, name: str, keyring: Keyring | None, chains: Mapping[str, bytes]) -> None:
        """`chains` has the certificate that each host has last shown."""
        self._name, self._keyring, self._chains = name, keyring, chains
        # The one that waits for the hosts' tables.
        self.next_model: str | None = None
        self._registry = registry = prometheus.CollectorRegistry()
        prometheus.ProcessCollector(registry=registry)
        registry.register(self)
        self._seconds = prometheus.Histogram(
            "vfl_request_seconds",
            "The latency of requests to score.",
            ["status"],
            buckets=_SECONDS,
            registry=registry,
        )

        def counter(name: str, text: str, label: str, values: list[str]) -> dict[str, Any]:
            family = prometheus.Counter(name, text, [label], registry=registry)
            return {value: family.labels(value) for value in values}

        self._rows = counter(
            "vfl_rows", "Rows in replies, by whether they matched.", "matched", ["true", "false"]
        )
        causes = [UNMATCHED, *(cause.name.lower() for cause in Cause)]
        self._fallbacks = counter(
            "vfl_fallbacks",
            "Rows that the guest's own model scored, because a host lacks the id (unmatched), is "
            "down, slow or over its budget, or has no table yet (table).",
            "cause",
            causes,
        )
        self._unknown = prometheus.Counter(
            "vfl_unknown_categories",
            "Rows with a category that is not known from training.",
            ["column"],
            registry=registry,
        )

    def count_request(self, status: int, seconds: float) -> None:
        self._seconds.labels(status).observe(seconds)

    def count_rows(self, unknown: dict[str, int], matched: int, others: int) -> None:
        self._rows["true"].inc(matched)
        self._rows["false"].inc(others)
        for name, rows in unknown.items():
            if rows:
                self._unknown.labels(name).inc(rows)

    def count_fallbacks(self, cause: Cause | None, rows: int) -> None:
        self._fallbacks[UNMATCHED if cause is None else cause.name.lower()].inc(rows)

    def collect(self) -> Iterator[Metric]:
        yield _gauge("vfl_model_info", "1 for the model in use.", "model_id", {self.model.run: 1})
        yield _gauge(
            "vfl_model_pending",
            "1 for a model that waits until every host has sealed it.",
            "model_id",
            {} if self.next_model is None else {self.next_model: 1},
        )
        yield from self._certificates()
        yield from self.model.collect()

    def _certificates(self) -> list[Metric]:
        ends = {host: end_of_chain(chain) for host, chain in self._chains.items()}
        if self._keyring is not None:
            ends[self._name] = self._keyring.end
        return [
            _gauge(
                "vfl_certificate_expiry_timestamp_seconds",
                "When the party's certificate ends.",
                "party",
                {party: end.timestamp() for party, end in ends.items()},
            ),
            _gauge(
                "vfl_certificate_expiring",
                f"1 if that is within {DAYS_OF_NOTICE} days.",
                "party",
                {party: is_near(end) for party, end in ends.items()},
            ),
        ]

    def text(self) -> bytes:
        for column in self.model.categorical:
            self._unknown.labels(column)
        return prometheus.generate_latest(self._registry)


def _gauge(name: str, text: str, label: str, values: dict[str, Any]) -> Metric:
    family = GaugeMetricFamily(name, text, labels=[label])
    for key, value in values.items():
        if value is not None:
            family.add_metric([key], float(value))
    return family
