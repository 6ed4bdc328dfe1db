"""Refusing a fleet that would give the ranks which share one model different batches."""

from typing import Any

from fleetfeed.errors import ConfigError


def require_data_parallel_fleet(fleet: Any, strategy: Any) -> None:
    """For a strategy of Lightning's or Fabric's."""
    if sharing := getattr(strategy, "distributed_sampler_kwargs", None):
        require_replicas(fleet, strategy.world_size, sharing["num_replicas"], sharing["rank"])


def require_replicas(fleet: Any, processes: int, replicas: int, replica: int | None = None) -> None:
    fits = fleet.world_size == replicas and replica in (None, fleet.rank)
    if replicas < processes and fleet.world_size > 1 and not fits:
        raise ConfigError(
            f"under tensor parallelism these {processes} processes train {replicas} copies of the "
            f"model, and the loader's fleet of {fleet.world_size} would give partners different "
            "batches: before reading, call ff.init(group=...) with the data-parallel group"
        )
