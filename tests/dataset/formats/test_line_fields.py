"""Logkeys, lines that are batches, and dropped zeros."""

import math

import pytest
from samples import load_text, loaded, rows_of

import fleetfeed as ff

ID = ff.Slot("id", "int64", shape=[])


def logkey_of(number):
    return f"unused-text{number % 4096:03x}{number % 256:02X}{2**64 - 1 - number:016x}"


def shuffle_logkeys(paths):
    fleet = ff.init()
    flags = {"parse_ins_id": True, "parse_content": True, "parse_logkey": True}
    dataset = loaded(fleet.util.get_file_shard(paths), use_var=[ID], **flags)
    dataset.global_shuffle(fleet)
    return [
        row
        for b in dataset
        for numbers in [[each.tolist() for each in (b["id"], b.cmatches, b.ranks, b.search_ids)]]
        for row in zip(*numbers, b.line_ids, b.contents, b.ins_ids, strict=True)
    ]


def test_every_field_before_the_slots_survives_a_shuffle(cluster, tmp_path):
    numbers = range(0, 9000, 77)
    lines = [f"1 line-{n} 1 text-{n} 1 {logkey_of(n)} 1 {n}\n" for n in numbers]
    (tmp_path / "a").write_text("".join(lines))
    results = cluster.run(shuffle_logkeys, 2, paths=[str(tmp_path / "a")])
    assert sorted(results[0] + results[1]) == [
        [n, n % 4096, n % 256, -1 - n, f"line-{n}", f"text-{n}", logkey_of(n)] for n in numbers
    ]


def test_a_logkey_may_end_early_but_not_too_early(tmp_path):
    text = "1 000000000000de03 1 1\n1 000000000000df01a0 1 2\n"
    (batch,) = load_text(tmp_path, text, [ID], parse_logkey=True)
    assert [each.tolist() for each in (batch.cmatches, batch.ranks, batch.search_ids)] == [
        [222, 223],
        [3, 1],
        [0, 160],
    ]
    assert batch.line_ids is None
    for key in "abc", "000000000000dg03":
        with pytest.raises(ff.DataError, match=f"line 3, slot 'logkey': a logkey needs .* '{key}'"):
            load_text(tmp_path, f"{text}1 {key} 1 3\n", [ID], parse_logkey=True)


LINE_SLOTS = [ff.Slot("tags", "int64"), ff.Slot("pair", "float32", [2])]


def test_with_input_type_1_a_line_is_one_instance_and_one_batch(tmp_path):
    text = "".join(f"{n} {'0 ' * n} {2 * n} {'1 2 ' * n}\n" for n in range(5))
    dataset = load_text(tmp_path, text, LINE_SLOTS, input_type=1, batch_size=1)
    assert dataset.global_shuffle().instances == len(dataset) == 5
    batches = [(batch.size, batch["tags"].tolist(), batch["pair"].tolist()) for batch in dataset]
    assert sorted(batches) == [(1, [[0]] * n, [[1, 2]] * n) for n in range(5)]
    dataset.update_settings(batch_size=2)
    with pytest.raises(ff.ConfigError, match="batch_size must be 1"):
        iter(dataset)


@pytest.mark.parametrize(
    ("settings", "error", "words"),
    [
        ({}, ff.DataError, "line 1, slot 'pair': .* width 2, but its count is no multiple"),
        ({"batch_size": 2}, ff.ConfigError, "batch_size must be 1"),
        ({"merge_size": 2}, ff.ConfigError, "cannot be merged"),
    ],
)
def test_what_input_type_1_refuses(tmp_path, settings, error, words):
    with pytest.raises(error, match=words):
        load_text(
            tmp_path, "1 1 3 1 2 3", LINE_SLOTS, input_type=1, **{"batch_size": 1, **settings}
        )


def test_drop_zeros_touches_only_ragged_slots(tmp_path):
    slots = [ff.Slot("a", "int64"), ff.Slot("f", "float32"), ff.Slot("d", "int64", [2])]
    text = "1 x 3 0 7 0 4 1e-6 -2e-6 -0.0 3 2 0 0\n1 y 0 2 0 1e-9 2 0 5\n1 z 1 4 1 nan 2 1 1\n"
    *rows, last = rows_of(load_text(tmp_path, text, slots, drop_zeros=True, parse_ins_id=True))
    assert rows == [["x", [7], [pytest.approx(-2e-6), 3], [0, 0]], ["y", [0], [0], [0, 5]]]
    assert math.isnan(last[2][0])
