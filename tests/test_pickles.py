"""Pickles of public objects, made by each release, open and work."""

import base64
import json
import pickle  # noqa: TID251
from dataclasses import replace

import pytest
from checkout import FIXTURES
from pickled_objects import SLOTS, dataset_of, public_objects
from samples import rows_of

import fleetfeed as ff


@pytest.fixture
def fresh(tmp_path):
    return public_objects(tmp_path)


@pytest.fixture(params=["c2ac80f", "this checkout"])
def opened(request, fresh):
    if request.param == "this checkout":
        return pickle.loads(pickle.dumps(fresh))
    encoded = json.loads((FIXTURES / f"pickles-{request.param}.json").read_text())
    return {name: pickle.loads(base64.b64decode(text)) for name, text in encoded.items()}


def test_each_is_of_todays_class(opened, fresh):
    assert {name: type(opened[name]) for name in fresh} == {n: type(fresh[n]) for n in fresh}


def test_values_are_whole(opened, fresh):
    assert (opened["slots"], opened["feed var"]) == (SLOTS, fresh["feed var"])
    assert replace(opened["report"], seconds=0) == replace(fresh["report"], seconds=0)
    assert opened["ragged"].tolist() == [[0.5], [], [1, 2]]
    assert opened["descriptor"].desc() == fresh["descriptor"].desc()
    assert opened["feeder"].feed([[[1, 2]]])["x"].tolist() == [[[1], [2]]]
    for name in "loaded batch", "shuffled batch":
        assert rows_of([opened[name]]) == rows_of([fresh[name]])


def test_errors_keep_their_details(opened, fresh):
    def details(objects):
        errors = *objects["errors"], *objects["skipped lines"].first
        return [(type(error), str(error), vars(error)) for error in errors]

    assert details(opened) == details(fresh)


def test_a_batch_still_marks_a_place_in_its_epoch(opened):
    dataset = dataset_of(ff.InMemoryDataset())
    dataset.update_settings(use_var=opened["slots"])
    dataset.load_into_memory()
    dataset.global_shuffle(seed=1)
    assert dataset.state_dict(opened["shuffled batch"])["position"] == 3


@pytest.mark.parametrize("name", ["queue", "legacy queue"])
def test_a_stream_reads_and_takes_new_settings(opened, fresh, name):
    stream = opened[name]
    stream.update_settings(last_batch="drop")
    assert rows_of(stream) == rows_of(fresh[name])[:3]
    assert stream.get_left_out_size() == 2
