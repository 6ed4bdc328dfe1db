"""Stored pickles of each release open and work, and objects can go to other processes."""

import base64
import json
import pickle  # noqa: TID251
import pickletools

import pytest
from checkout import FIXTURES
from pickled_objects import SLOTS, TABLE, public_objects
from samples import rows_of

import fleetfeed as ff


def opened(release):
    if release == "this checkout":
        return pickle.loads(pickle.dumps(public_objects()))
    encoded = json.loads((FIXTURES / f"pickles-{release}.json").read_text())
    return {name: pickle.loads(base64.b64decode(text)) for name, text in encoded.items()}


@pytest.mark.parametrize("release", ["c2ac80f", "3b5a3a1", "this checkout"])
def test_slots_and_ragged_values_are_whole(release):
    objects = opened(release)
    assert objects["slots"] == SLOTS
    assert isinstance(objects["ragged"], ff.Ragged)
    assert objects["ragged"].tolist() == [[0.5], [], [1, 2]]


@pytest.mark.parametrize("release", ["3b5a3a1", "this checkout"])
def test_vocabularies_and_features_give_their_values(release):
    objects = opened(release)
    assert objects["vocabulary"].ids.tolist() == [4, 2]
    values = objects["features"]({"id": [[2], [101], [3]], "weights": [[1], [], [2, 3]]})
    assert values["index"].tolist() == [[2], [2], [0]]
    assert values["more"].tolist() == [[2], [], [3, 4]]


def test_pickles_name_no_private_module():
    operations = pickletools.genops(pickle.dumps(public_objects()))
    texts = {argument for _, argument, _ in operations if isinstance(argument, str)}
    assert {text for text in texts if text.startswith("fleetfeed")} == {"fleetfeed"}


def test_errors_keep_their_details():
    errors = [
        ff.DataError("bad", path="part-0", line=3, slot="id"),
        ff.ConfigError("a"),
        ff.FleetError("b", ranks=[2]),
        ff.ShuffleInDoubt("c"),
    ]
    for error, copy in zip(errors, pickle.loads(pickle.dumps(errors)), strict=True):
        assert (type(copy), str(copy), vars(copy)) == (type(error), str(error), vars(error))


def test_a_stream_and_its_batches_can_go_to_another_process():
    stream = ff.QueueDataset()
    stream.init(batch_size=3, use_var=SLOTS)
    stream.set_data(TABLE)
    copy, batch = pickle.loads(pickle.dumps((stream, next(iter(stream)))))
    assert rows_of(copy) == rows_of(stream)
    stream.load_state_dict(stream.state_dict(batch))
    assert rows_of([batch, *stream]) == rows_of(copy)
