"""The file of saved features."""

import pytest
from checkout import FIXTURES

import fleetfeed as ff

FIXTURE = FIXTURES / "features-v1.bin"


def test_version_1_still_gives_its_values():
    features = ff.Features.load(FIXTURE)
    request = {
        "city": ["Oslo", "Lima"],
        "dense": [[-1, 3], [7, 0]],
        "tags": [[7, 18, 9], []],
        "time": [0, 90000],
    }
    served = features(request, group_offsets=[0, 2])
    assert {name: served[name].tolist() for name in served} == {
        "city": [1, 0],
        "dense": [[0, 1], [2, 0]],
        "tags": [[0, 7, 8, 9], [0, 0, 0, 0]],
        "time": [0, 90000],
        "late": [0, 1],
        "genres": [[1, 2, 3], []],
        "earlier": [[], [0]],
        "pair": [119, 56],
    }
    assert features.vocabularies["city"].counts.tolist() == [4]


def test_version_1_with_the_rules_of_slots_still_gives_its_values():
    features = ff.Features.load(FIXTURES / "features-v1-slot-rules.bin")
    served = features({"words": ["é|b", None], "time": [7_200_000, 0], "user": [None, 5]})
    assert {name: served[name].tolist() for name in served} == {
        "words": [[2, 0], []],
        "time": [7_200_000_000, 0],
        "user": [-1, 5],
        "hour": [2, 0],
        "is_known": [0, 1],
    }
    assert features.vocabularies["words"].strings.tolist() == ["a", "é"]


def test_version_1_interprets_no_cell_even_when_it_is_saved_again(tmp_path):
    ff.Features.load(FIXTURE).save(tmp_path / "again")
    for path in FIXTURE, tmp_path / "again":
        city = ff.Features.load(path).select("city")
        assert city({"city": [" Oslo", "['Oslo']", "\\N"]})["city"].tolist() == [1, 0, 0]
        with pytest.raises(ff.ConfigError, match="each value must be a string"):
            city({"city": [7]})


def test_version_2_still_gives_its_values(tmp_path):
    served = ff.Features.load(FIXTURES / "features-v2.bin")
    assert served.inputs == {
        "tags": ff.Slot("tags", "int64", hashed=True, buckets=1000),
        "size": ff.Slot("size", "float32", [2], columns=["w", "h"]),
        "time": ff.Slot("time", "time", [], unit="ms"),
        "city": ff.Slot("city", "string", [], default="?"),
    }
    request = {"tags": ["b|a", "-"], "w": ["0,5", "-"], "h": [1, 2], "city": ["Oslo", None]}
    request["time"] = ["01/03/2026 08", "01/03/2026 09"]
    expected = {"index": [[2, 1], [0]], "area": [[1, 2], [-2, 4]], "hour": [8, 9], "town": [1, 0]}
    found = served(request, group_offsets=[0, 2])
    assert {name: found[name].tolist() for name in expected} == expected
    assert found["seen"].tolist() == [[], [2, 1]]
    same_moment = served(request | {"time": [0, 0]}, group_offsets=[0, 2])
    assert same_moment["seen"].tolist() == [[], []]
    served.save(tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == (FIXTURES / "features-v2.bin").read_bytes()


def test_a_file_that_is_damaged_anywhere_is_refused(tmp_path):
    whole, path = FIXTURE.read_bytes(), tmp_path / "features"
    for at in range(0, len(whole), 7):
        for damaged in whole[:at], whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]:
            path.write_bytes(damaged)
            with pytest.raises(ff.DataError, match=r"damaged|not a file of saved|another release"):
                ff.Features.load(path)


def test_a_path_that_cannot_be_used_is_named(tmp_path):
    with pytest.raises(ff.DataError, match="missing"):
        ff.Features.load(tmp_path / "missing")
    with pytest.raises(ff.DataError, match="missing"):
        ff.Features.load(FIXTURE).save(tmp_path / "missing" / "features")
