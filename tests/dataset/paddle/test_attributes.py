import copy
import random

import pytest
from samples import SLOTS, dataset_of, rows_of, write_parts

import fleetfeed as ff


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("batch_size", 7),
        ("drop_zeros", True),
        ("fleet_send_batch_size", 9),
        ("merge_by_lineid", True),
        ("merge_size", "any"),
        ("parse_logkey", True),
        ("queue_num", 5),
        ("thread_num", 3),
        ("use_ps_gpu", True),
    ],
)
def test_an_assignment_changes_this_dataset_alone(name, value):
    dataset, fresh = ff.InMemoryDataset(), ff.InMemoryDataset()
    setattr(dataset, name, value)
    assert getattr(dataset, name) == value != getattr(fresh, name)
    assert name == "use_ps_gpu" or dataset._settings != fresh._settings
    setattr(dataset, name, getattr(fresh, name))
    assert dataset._settings == fresh._settings


def test_a_wrong_assignment_is_refused():
    dataset = ff.DatasetFactory().create_dataset("InMemoryDataset")
    with pytest.raises(ff.ConfigError, match="batch_size"):
        dataset.batch_size = 0
    for name in "dataset", "psgpu", "is_user_set_queue_num", "local_shard_num":
        with pytest.raises(AttributeError):
            setattr(dataset, name, 1)
    with ff.init(), pytest.raises(ff.ConfigError, match="which is 1, not 2"):
        dataset._set_trainer_num(2)


def test_edits_of_the_file_list_reach_the_next_pass(tmp_path):
    paths, rows = write_parts(tmp_path, [1, 1, 1])
    queue = dataset_of([], ff.QueueDataset)
    queue.filelist = paths[:1]
    queue.filelist += paths[1:2]
    queue.filelist.append(paths[2])
    copy.copy(queue.filelist).clear()
    assert rows_of(queue) == rows
    random.Random(1).shuffle(queue.filelist)
    random.Random(1).shuffle(rows)
    assert rows_of(queue) == rows
    assert queue.dataset.get_filelist() == queue.filelist


def test_the_descriptor_follows_the_settings_and_loses_no_edit():
    dataset = dataset_of([])
    slots = dataset.proto_desc.multi_slot_desc.slots
    assert [slot.name for slot in slots] == [slot.name for slot in SLOTS]
    assert dataset.proto_desc.pipe_command == "cat"
    dataset.proto_desc.batch_size, dataset.proto_desc.pipe_command = 3, "sort"
    assert (dataset.batch_size, dataset.pipe_command) == (3, "sort")
    with pytest.raises(AttributeError):
        slots[0].is_used = False
    with pytest.raises(ff.ConfigError, match="so_parser_name"):
        dataset.proto_desc.so_parser_name = "parser.so"
    other = ff.InMemoryDataset()
    other.proto_desc = dataset.proto_desc
    assert other._desc() == dataset._desc()


def test_paddles_defaults_may_be_spelt_out():
    dataset = ff.InMemoryDataset()
    dataset.update_settings(queue_num=9, fleet_send_batch_size=9, merge_size=2)
    dataset.init(thread_num=0, queue_num=-1, data_feed_type="MultiSlotInMemoryDataFeed")
    dataset._init_distributed_settings(merge_size=-1, fleet_send_batch_size=0, parse_ins_id=0)
    assert dataset._settings == ff.InMemoryDataset()._settings
