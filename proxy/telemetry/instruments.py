"""Counters, histograms and gauges, kept once for `/metrics` and passed to OpenTelemetry only when it exports.

Only the event loop changes them, so they are plain numbers: the libraries' own, with their locks, cost far more.
"""

from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate

import prometheus_client
from opentelemetry import metrics as otel
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily

from . import names
from .names import Metric

# In the order of the metric's `labels`. An empty one does not apply.
Labels = tuple[str, ...]

MOST_SERIES = 2000
CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_SUFFIXES = {"s": "_seconds", "1": "_ratio"}

_registry = prometheus_client.CollectorRegistry()
prometheus_client.ProcessCollector(registry=_registry)
EVERY_INSTRUMENT: list["Counter | Histogram | Gauge"] = []


def _for_prometheus(metric: Metric) -> tuple[str, str, list[str]]:
    """Spelled as a collector translates them, so that one dashboard serves both ways in."""
    name = metric.name.replace(".", "_") + _SUFFIXES.get(metric.unit, "")
    return name, metric.description, [label.replace(".", "_") for label in metric.labels]


def _attributes(metric: Metric, labels: Labels) -> dict[str, str]:
    return {name: value for name, value in zip(metric.labels, labels, strict=True) if value}


class _Series(dict[Labels, tuple[list[float], dict[str, str]]]):
    """Each set of labels, with its numbers and its attributes."""

    def __init__(self, metric: Metric, numbers: int) -> None:
        super().__init__()
        self._metric, self._numbers = metric, numbers

    def __missing__(self, labels: Labels) -> tuple[list[float], dict[str, str]]:
        if len(self) >= MOST_SERIES:  # under `tools: all`, an upstream decides how many tools there are
            labels = (names.OTHER,) * len(labels)
        return self.setdefault(labels, ([0] * self._numbers, _attributes(self._metric, labels)))


class Counter:
    def __init__(self, metric: Metric) -> None:
        self._metric = metric
        self._series = _Series(metric, 1)
        self._exported: otel.Counter | None = None
        _registry.register(self)
        EVERY_INSTRUMENT.append(self)

    def add(self, labels: Labels, amount: int = 1) -> None:
        total, attributes = self._series[labels]
        total[0] += amount
        if self._exported is not None:
            self._exported.add(amount, attributes)

    def collect(self) -> Iterable[CounterMetricFamily]:
        name, description, label_names = _for_prometheus(self._metric)
        family = CounterMetricFamily(name, description, labels=label_names)
        for labels, ([total], _) in list(self._series.items()):
            family.add_metric(labels, total)
        return [family]

    def export_to(self, meter: otel.Meter) -> None:
        self._exported = meter.create_counter(self._metric.name, self._metric.unit, self._metric.description)


class Histogram:
    def __init__(self, metric: Metric, buckets: Sequence[float]) -> None:
        self._metric, self._buckets = metric, buckets
        # A count for each bucket and for what is beyond them, then the sum.
        self._series = _Series(metric, len(buckets) + 2)
        self._exported: otel.Histogram | None = None
        _registry.register(self)
        EVERY_INSTRUMENT.append(self)

    def record(self, labels: Labels, value: float) -> None:
        numbers, attributes = self._series[labels]
        numbers[bisect_left(self._buckets, value)] += 1
        numbers[-1] += value
        if self._exported is not None:
            self._exported.record(value, attributes)

    def collect(self) -> Iterable[HistogramMetricFamily]:
        name, description, label_names = _for_prometheus(self._metric)
        family = HistogramMetricFamily(name, description, labels=label_names)
        bounds = [*(str(float(bound)) for bound in self._buckets), "+Inf"]
        for labels, ([*counts, total], _) in list(self._series.items()):
            family.add_metric(labels, list(zip(bounds, accumulate(counts), strict=True)), total)
        return [family]

    def export_to(self, meter: otel.Meter) -> None:
        name, unit, description, _ = self._metric
        self._exported = meter.create_histogram(
            name, unit, description, explicit_bucket_boundaries_advisory=self._buckets
        )


class Gauge:
    def __init__(self, metric: Metric) -> None:
        self._metric = metric
        # Replaced whole, never changed: the exporter's thread reads it.
        self.values: Mapping[Labels, float] = {}
        _registry.register(self)
        EVERY_INSTRUMENT.append(self)

    def collect(self) -> Iterable[GaugeMetricFamily]:
        name, description, label_names = _for_prometheus(self._metric)
        family = GaugeMetricFamily(name, description, labels=label_names)
        for labels, value in self.values.items():
            family.add_metric(labels, value)
        return [family]

    def export_to(self, meter: otel.Meter) -> None:
        def observe(_: otel.CallbackOptions) -> list[otel.Observation]:
            return [otel.Observation(value, _attributes(self._metric, each)) for each, value in self.values.items()]

        meter.create_observable_gauge(self._metric.name, [observe], self._metric.unit, self._metric.description)


def prometheus_text() -> bytes:
    return prometheus_client.generate_latest(_registry)
