"""The door through which every stored state comes in, and leaves in today's flat form."""

import json
from collections.abc import Mapping
from typing import Any

from fleetfeed.common import checks
from fleetfeed.errors import ConfigError

State = Mapping[str, Any]
_VERSION_KEYS = "loader_version", "stream_version", "pass_version", "version"
_KEYED = "key", "merge_size", "world_size", "batch_size", "last_batch"
_HELD = "world_size", "instances", "largest_shard", "batch_size", "last_batch", "checksum"


def upgraded(state: State, newest: int) -> State:
    key = next((key for key in _VERSION_KEYS if key in state), "version")
    if (version := state[key]) not in range(1, newest + 1):
        raise ConfigError(f"the state has {key} {version!r}, and this release knows up to {newest}")
    if key == "loader_version":
        return _unpacked(state)
    return _from_version_1(state) if version == 1 else state


def _unpacked(state: State) -> State:
    outer = {key: state[key] for key in ("seed", "epoch", "shuffle")}
    if not (text := checks.text("the state's resume", state["resume"])):
        return outer
    try:
        place = json.loads(text)
    except ValueError:
        place = None
    if not isinstance(place, dict) or any(place.get(k, outer[k]) != outer[k] for k in outer):
        raise ConfigError(f"the state's resume is damaged, or of another epoch: {text!r:.200}")
    if state["loader_version"] == 1:
        return {**_from_version_1(place), **outer}
    return {**place, **outer, "step": place["step"]}


def _from_version_1(old: State) -> State:
    """Each kind of pass had a format of its own."""
    new: dict[str, Any] = {"seed": 0, "epoch": 0, "shuffle": False, "step": 0, "position": 0}
    new |= {"is_over": False, "seek_points": [], "basis": {}}
    if "pass_version" in old:
        return {**new, "step": old["steps"], "basis": {"kind": "a worker", "first": old["first"]}}
    new |= {"seed": old["seed"], "epoch": old["epoch"]}
    if "stream_version" in old:
        return {**new, **_of_stream(old)}
    if "counts" in old:
        basis = {"kind": "rows as they are held", **{name: old[name] for name in _HELD}}
        if old["world_size"] != 1:
            basis["is_never_evened"] = True
        return {**new, "step": old["step"], "basis": basis}
    return {**new, **_of_shuffle(old)}


def _of_stream(old: State) -> State:
    points = checks.sequence("the state's seek_points", old["seek_points"])
    basis = {"kind": "a stream", "world_size": len(points)}
    basis |= {name: old[name] for name in ("batch_size", "shuffle_buffer")}
    place = {"step": old["step"], "seek_points": points, "basis": basis if old["step"] else {}}
    return {"shuffle": old["shuffles_files"], **place}


def _of_shuffle(old: State) -> State:
    names = "order_version", "slots", "instances", "checksum"
    basis = {"kind": "a shuffle", "key": "none", **{name: old[name] for name in names}}
    new = {"shuffle": True, "position": old["position"], "basis": basis}
    if (keyed := old["keyed"]) is None:
        return {**new, "is_over": old["position"] == old["instances"]}
    if not isinstance(keyed, Mapping):
        raise ConfigError(f"the state's keyed part is damaged: {keyed!r:.200}")
    return {**new, "step": keyed["step"], "basis": basis | {name: keyed[name] for name in _KEYED}}
