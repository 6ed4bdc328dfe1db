"""Metrics for Prometheus. Importing this imports prometheus_client."""

from collections.abc import Iterator

from prometheus_client import REGISTRY, CollectorRegistry, Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from fleetfeed.common import metrics

__all__ = ["register"]

_COUNTERS = {
    "loaded_rows": "Instances read by loads and streams.",
    "loaded_bytes": "Bytes read from files whose size is known.",
    "sent_rows": "Instances sent to other trainers, in transfers that ended.",
    "sent_bytes": "Bytes of rows sent to other trainers.",
    "received_rows": "Instances received from other trainers, in transfers that ended.",
    "received_bytes": "Bytes of rows received from other trainers.",
    "spilled_bytes": "Bytes written to spill_dir, in loads and shuffles that ended.",
    "peer_wait_seconds": "Time spent waiting for other trainers in collective calls.",
    "batch_wait_seconds": "Time spent waiting for a batch that was being prepared.",
    "loader_wait_seconds": "Time that loops waited for a Loader, shuffles and transforms included.",
}


def register(registry: CollectorRegistry = REGISTRY) -> None:
    """Exposes this process's metrics, whose names begin with `fleetfeed_`.

    Args:
        registry: The registry to add them to. Adding them again changes nothing.

    Examples:
        >>> import prometheus_client
        >>> ff.prometheus.register()
        >>> b"fleetfeed_loaded_rows_total" in prometheus_client.generate_latest()
        True
    """
    if registry.get_sample_value("fleetfeed_held_bytes") is None:
        registry.register(_Totals())


class _Totals(Collector):
    def collect(self) -> Iterator[Metric]:
        for name, meaning in _COUNTERS.items():
            yield CounterMetricFamily(f"fleetfeed_{name}", meaning, metrics.totals.get(name, 0))
        meaning = "Memory of the rows that in-memory datasets hold."
        yield GaugeMetricFamily("fleetfeed_held_bytes", meaning, metrics.held_bytes())
