import struct
from collections import Counter
from pathlib import Path

import pytest
from checkout import FIXTURES
from samples import NO_TEXT, load_text, loaded, rows_of

import fleetfeed as ff

FIXTURE = FIXTURES / "tree-v1.bin"
SLOTS = [
    ff.Slot("history", "int64"),
    ff.Slot("item", "int64"),
    ff.Slot("weight", "float32", [1]),
    ff.Slot("label", "int64", [1]),
]


def line(item, history=7777):
    return f"2 {history} 7777 2 {item} 5 1 0.5 1 1\n"


def path_to(item, nodes, branch):
    """For each level from the leaves up to 1: the node above the item, and all of the level's."""
    code = next(code for code, node in nodes.items() if node == item)
    starts = [(branch**level - 1) // (branch - 1) for level in range(12)]
    while code:
        start = max(start for start in starts if start <= code)
        yield nodes[code], {nodes[c] for c in nodes if start <= c <= start * branch}
        code = (code - 1) // branch


@pytest.mark.parametrize(("branch", "leaves"), [(2, 8), (2, 13), (3, 20), (7, 60)])
@pytest.mark.parametrize("hierarchy", [False, True])
def test_each_level_gives_a_positive_and_its_negatives(tmp_path, branch, leaves, hierarchy):
    items = list(range(100, 100 + leaves))
    nodes = ff.write_tdm_tree(tmp_path / "tree", items, branch)
    dataset = load_text(tmp_path, "".join(line(item, history=101) for item in items), SLOTS)
    dataset.tdm_sample("tree", tmp_path / "tree", [0, 3], 1, hierarchy, 5, 1, history_slots=[0])
    samples = iter(rows_of(dataset))
    for item in items:
        levels = list(path_to(item, nodes, branch))
        negatives = [0, 3, 1, 1][: len(levels)][::-1]
        histories = [node if hierarchy else 101 for node, _ in path_to(101, nodes, branch)]
        for (node, level), count, history in zip(levels, negatives, histories, strict=True):
            assert next(samples) == [[history, 7777], [node, 5], [0.5], [1]]
            for _ in range(count):
                sample = next(samples)
                assert sample[1][0] in level - {node}
                assert sample == [[history, 7777], [sample[1][0], 5], [0.5], [0]]
    assert list(samples) == []


def test_negatives_are_uniform_and_follow_the_seed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # Draws also follow the file's path.
    ff.write_tdm_tree(tmp_path / "tree", [1, 2, 3, 4, 5], branch=5)
    drawn = []
    for seed in 1, 1, 2, 0, 0:
        dataset = load_text(Path(), line(3) * 40, SLOTS)
        dataset.tdm_sample("", tmp_path / "tree", [100], 1, False, seed, "item", label_slot="label")
        drawn.append(tuple(row[1][0] for row in rows_of(dataset) if row[3] == [0]))
    assert drawn[0] == drawn[1]
    assert len(set(drawn)) == 4
    counts = Counter(drawn[0])
    assert sorted(counts) == [1, 2, 4, 5]
    assert all(900 < count < 1100 for count in counts.values())


def test_the_stored_tree_opens_and_is_written_alike(tmp_path):
    nodes = {0: 50, 1: 51, 3: 53, 4: 1, 5: 2, 7: 3, 10: 2**64 - 1}
    ff.write_tdm_tree(tmp_path / "tree", nodes, branch=3)
    assert (tmp_path / "tree").read_bytes() == FIXTURE.read_bytes()
    assert FIXTURE.read_bytes().startswith(b"\x12\0\0\0\x0a\x0a.tree_meta\x12\x04\x08\x03\x10\x03")
    dataset = load_text(tmp_path, line(2) + line(3) + line(-1), SLOTS)
    dataset.tdm_sample("", FIXTURE, [0, 0], 1, False, 1, 1)
    assert [row[1][0] for row in rows_of(dataset)] == [2, 51, 3, 0, -1, 53]


def sample_and_shuffle(paths, tree):
    fleet = ff.init()
    dataset = loaded(fleet.util.get_file_shard(paths), use_var=SLOTS, **NO_TEXT)
    dataset.local_shuffle()
    dataset.tdm_sample("", tree, [2, 2], 1, False, 5, 1)
    sampled = rows_of(dataset)
    dataset.global_shuffle(fleet, seed=7)
    shuffled = rows_of(dataset)
    dataset.load_into_memory()
    dataset.global_shuffle(fleet)
    dataset.tdm_sample("", tree, [2, 2], 1, False, 5, 1)
    late = rows_of(dataset)
    dataset.global_shuffle(fleet)
    return sampled, shuffled, late, rows_of(dataset)


def test_samples_shuffle_to_one_order_on_any_fleet(cluster, tmp_path):
    tree, paths = str(tmp_path / "tree"), [str(tmp_path / name) for name in "ab"]
    ff.write_tdm_tree(tree, [1, 2, 3, 4])
    for path, count in zip(paths, [30, 11], strict=True):
        lines = [line(1 + n % 4, history=n) if n % 5 else "0 0 1 0.5 1 1\n" for n in range(count)]
        Path(path).write_text("".join(lines))
    alone = cluster.start(sample_and_shuffle, 0, 1, paths=paths, tree=tree)
    _, order, _, _ = alone.result()
    assert "left out 9 instances that have no target in 'item'" in alone.output
    trainers = cluster.start_all(sample_and_shuffle, 2, paths=paths, tree=tree)
    sampled, shuffled, late, again = zip(*(each.result() for each in trainers), strict=True)
    assert list(shuffled) == [order[0::2], order[1::2]]
    assert len(order) == 32 * 6
    assert sorted(sampled[0] + sampled[1]) == sorted(order)
    assert sorted(late[0] + late[1]) == sorted(again[0] + again[1])


@pytest.mark.parametrize(
    ("change", "error", "words"),
    [
        ({"start_sample_layer": 0}, ff.ConfigError, "from 1 to 2"),
        ({"start_sample_layer": 3}, ff.ConfigError, "from 1 to 2"),
        ({"id_slot": 2}, ff.ConfigError, "'weight', which holds floats"),
        ({"id_slot": "label"}, ff.ConfigError, "needs a label_slot"),
        ({"label_slot": "history"}, ff.DataError, "the label slot has 2 values"),
        ({"with_hierarchy": True, "history_slots": ["item"]}, ff.ConfigError, "must not name"),
        ({"id_slot": 0, "label_slot": 3}, ff.DataError, "the target 7777 is not a leaf"),
        ({"tree_path": "no-such-tree"}, ff.DataError, "No such file"),
        ({"tdm_layer_counts": [2**31 - 1] * 2}, ff.DataError, "bytes of memory"),
    ],
)
def test_a_failed_sampling_changes_nothing(tmp_path, change, error, words):
    dataset = load_text(tmp_path, line(2), SLOTS, memory_limit=10**6)
    before = rows_of(dataset)
    arguments = {
        "tree_path": FIXTURE,
        "tdm_layer_counts": [],
        "start_sample_layer": 1,
        "id_slot": 1,
    }
    with pytest.raises(error, match=words):
        dataset.tdm_sample("", **{**arguments, **change})
    assert rows_of(dataset) == before


def test_no_feature_is_taken_for_the_label_or_for_a_history(tmp_path):
    def sample(label_name, with_hierarchy):
        slots = [ff.Slot(name, "int64") for name in (label_name, "item", "gender")]
        dataset = load_text(tmp_path, "1 1 1 1 1 2", slots)
        dataset.tdm_sample("", FIXTURE, [1, 0], 1, with_hierarchy, 1, 1)
        return rows_of(dataset)

    with pytest.warns(RuntimeWarning, match="unless history_slots"):
        assert sample("label", True) == [[[1], [1], [2]], [[1], [51], [2]], [[0], [53], [2]]]
    with pytest.raises(ff.DataError, match="labels in 'gender': the label slot holds 2; name"):
        sample("click", False)


def test_a_damaged_tree_is_named(tmp_path):
    whole, dataset = FIXTURE.read_bytes(), load_text(tmp_path, line(2), SLOTS)
    for data, words in [
        (whole[:-3], "ends inside an entry"),
        (whole + b"\x05", "ends inside an entry"),
        (whole[22:], "a .tree_meta entry"),
        (whole + whole[22:], "is repeated"),
        (whole.replace(b"\x08\x03\x10\x03", b"\x08\x04\x10\x03"), "its height is 4"),
        (struct.pack("<i", 2) + b"\xff\xff", "not a usable tree file"),
    ]:
        (tmp_path / "tree").write_bytes(data)
        with pytest.raises(ff.DataError, match=words):
            dataset.tdm_sample("", tmp_path / "tree", [], 1, False, 1, 1)
    for items in [], [1, 1], [0, 1]:
        with pytest.raises(ff.ConfigError, match=" id "):
            ff.write_tdm_tree(tmp_path / "tree", items)
