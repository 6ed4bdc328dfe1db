import pytest
from format_samples import DESCRIPTOR
from samples import SLOTS, load_text, loaded, rows_of, write_parts

import fleetfeed as ff

LINES = "2 x y 2 1 2 0 2 0.5 1 1 1 1 9\n1 7 1 3 3 1.5 2 3 2 2 3 1 0 2 8 8\n"


@pytest.fixture
def descriptor(tmp_path):
    (tmp_path / "desc").write_text(DESCRIPTOR)
    descriptor = ff.DataFeedDesc(tmp_path / "desc")
    descriptor.set_batch_size(3)
    descriptor.set_use_slots(["pair", "words"])
    descriptor.set_dense_slots(["pair", "label"])
    return descriptor


@pytest.mark.parametrize("kind", [ff.InMemoryDataset, ff.QueueDataset])
def test_a_descriptor_configures_a_dataset_that_skips_unused_slots(tmp_path, descriptor, kind):
    def read(text):
        (tmp_path / "a").write_text(text)
        getattr(dataset, "load_into_memory", lambda: None)()
        return list(dataset)

    dataset = kind()
    dataset.init(data_feed_desc=descriptor)
    dataset.set_filelist([tmp_path / "a"])
    batches = read(LINES * 2)
    assert [(batch.size, list(batch)) for batch in batches] == [
        (size, ["words", "pair", "label"]) for size in (3, 1)
    ]
    assert rows_of(batches) == [[[1, 2], [0.5, 1], [1]], [[3], [2, 3], [0]]] * 2
    with pytest.raises(ff.DataError, match="line 3, slot 'last': the line has fewer values"):
        read(LINES + "0 0 0 2 1 1 1 1 2 9\n")


def test_settings_that_are_given_win(descriptor):
    dataset = ff.QueueDataset()
    dataset.init(
        batch_size=1, use_var=[ff.Slot("middle", "float32", [3])], data_feed_desc=descriptor
    )
    text = " ".join(dataset._desc().split())
    assert "batch_size: 1 " in text
    assert 'name: "middle" type: "float" is_dense: true is_used: true shape: -1 shape: 3' in text
    with pytest.raises(ff.ConfigError, match="'id', which the descriptor lacks"):
        dataset.init(use_var=SLOTS, data_feed_desc=descriptor)


def test_a_datasets_own_descriptor_makes_an_equal_dataset(tmp_path):
    paths, rows = write_parts(tmp_path, [40])
    first = loaded(paths, thread_num=2, pipe_command="sed 's/\"é\\\\//'", uid_slot="id")
    (tmp_path / "desc").write_text(first._desc())
    second = ff.InMemoryDataset()
    second.init(data_feed_desc=tmp_path / "desc", parse_ins_id=True, parse_content=True)
    second.set_filelist(paths)
    second.load_into_memory()
    assert (second._desc(), rows_of(second)) == (first._desc(), rows)
    assert ff.DataFeedDesc(tmp_path / "desc").desc() == first._desc()


def test_an_unknown_slot_changes_nothing(descriptor):
    before = descriptor.desc()
    with pytest.raises(ff.ConfigError, match="no slot 'word'"):
        descriptor.set_use_slots(["first", "word"])
    assert descriptor.desc() == before


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (None, "No such file"),
        ("batch_size: 2\nbatch: 3", '2:1 .*no field named "batch"'),
        ('multi_slot_desc { slots { name: "a" } }', "needs a name and a type"),
        ('multi_slot_desc { slots { name: "a" type: "int" } }', "the type of slot 'a' must be"),
        ('so_parser_name: "a.so"', "not supported"),
    ],
)
def test_a_wrong_descriptor_is_named(tmp_path, text, words):
    if text:
        (tmp_path / "desc").write_text(text)
    with pytest.raises(ff.ConfigError, match=words):
        ff.QueueDataset().init(data_feed_desc=tmp_path / "desc")


def test_a_descriptor_undoes_no_command_and_a_later_use_var_no_layout(tmp_path, descriptor):
    (tmp_path / "a").write_text("a header\n" + LINES)
    dataset = ff.QueueDataset()
    dataset.init(pipe_command="tail -n +2")
    dataset.update_settings(data_feed_desc=descriptor)
    dataset._set_use_var([ff.Slot("words", "int64"), ff.Slot("last", "int64")])
    dataset.set_filelist([tmp_path / "a"])
    assert rows_of(dataset) == [[[1, 2], [9]], [[3], [8, 8]]]


def test_a_shape_of_paddles_may_state_the_batch_size(tmp_path):
    variable = ff.FeedVar("x", [2, 3], "float32")
    dataset = load_text(tmp_path, "3 1 2 3\n" * 3, [variable], batch_size=2)
    assert [batch["x"].shape for batch in dataset] == [(2, 3), (1, 3)]
