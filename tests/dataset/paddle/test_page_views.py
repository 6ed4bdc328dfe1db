"""Page views, against a plain reading of Paddle's rules."""

import random
from itertools import pairwise

import pytest
from click_log import every_setup, run_in
from samples import shards

import fleetfeed as ff

_draw = random.Random(0)
# The search id, cmatch and rank of each instance.
ADS = [
    (
        _draw.randrange(300) * 0xD1B54A32D192ED03 % 2**64,
        _draw.choice([222, 223, 7]),
        _draw.randrange(5),
    )
    for _ in range(1500)
]
VIEWS = [
    [n for n, ad in enumerate(ADS) if ad[0] == key] for key in dict.fromkeys(ad[0] for ad in ADS)
]


def write_ads(folder):
    folder.mkdir()
    lines = [
        f"1 {n:011x}{cmatch:03x}{rank:02x}{key:016x} 1 {n}\n"
        for n, (key, cmatch, rank) in enumerate(ADS)
    ]
    (folder / "ads").write_text("".join(lines))
    return str(folder)


def ads_dataset(folder, fleet=None, **settings):
    dataset = ff.DatasetFactory().create_dataset("InMemoryDataset")
    dataset.init(batch_size=16, use_var=[ff.Slot("n", "int64", [])], parse_logkey=True, **settings)
    dataset.set_enable_pv_merge(True)
    dataset.set_pv_batch_size(5)
    dataset.set_rank_offset("ranks")
    dataset.set_filelist(folder, share_among=fleet)
    dataset.load_into_memory()
    return dataset


def rank_offset(views):
    numbers = [n for view in views for n in view]
    matrix = [[-1] * 7 for _ in numbers]
    for view in views:
        ranked = [n for n in view if ADS[n][1] in (222, 223) and ADS[n][2] in (1, 2, 3)]
        for n in ranked:
            row = matrix[numbers.index(n)]
            row[0] = ADS[n][2]
            for other in ranked:
                rank = ADS[other][2]
                row[2 * rank - 1 : 2 * rank + 1] = rank, numbers.index(other)
    return matrix


def checked_views(dataset):
    every = []
    for batch in dataset:
        views = [batch["n"][a:b].tolist() for a, b in pairwise(batch.group_offsets)]
        assert len(views) <= 5
        assert batch["ranks"].dtype == "int32"
        assert batch["ranks"].tolist() == rank_offset(views)
        every += views
    return every


def instances(dataset):
    batches = list(dataset)
    assert all(list(batch) == ["n"] and batch.size <= 16 for batch in batches)
    assert len(batches) == len(dataset)
    return [n for batch in batches for n in batch["n"].tolist()]


def go_through_the_phases(folder, options):
    fleet = ff.init()
    dataset = ads_dataset(folder, fleet, **options)
    dataset.global_shuffle(fleet, seed=7)
    dataset.preprocess_instance()
    dataset.set_current_phase(1)
    views, steps = checked_views(dataset), [len(dataset)]
    assert dataset.state_dict()["position"] == dataset.get_pv_data_size(fleet) == len(VIEWS)
    dataset.set_current_phase(0)
    assert instances(dataset) == [n for view in views for n in view]
    with pytest.raises(ff.ConfigError, match="only in phase 1"):
        dataset.state_dict()
    steps.append(len(dataset))
    dataset.postprocess_instance()
    shuffled = instances(dataset)
    assert sorted(shuffled) == sorted(n for view in views for n in view) != shuffled
    steps.append(len(dataset))
    dataset.global_shuffle(fleet)
    dataset.preprocess_instance()
    return views, checked_views(dataset), steps


@every_setup
def test_page_views_are_whole_and_every_phase_has_equal_steps(cluster, tmp_path, setup):
    ranks = run_in(cluster, setup, go_through_the_phases, write_ads(tmp_path / "ads"))
    first, second, steps = map(list, zip(*ranks, strict=True))
    assert (first, second) == (shards(VIEWS, 7, 0, setup[0]), shards(VIEWS, 7, 1, setup[0]))
    assert steps == [steps[0]] * setup[0]


def test_page_views_form_without_a_shuffle(tmp_path):
    dataset = ads_dataset(write_ads(tmp_path / "ads"))
    assert (instances(dataset), dataset.get_pv_data_size()) == (list(range(len(ADS))), 0)
    dataset.preprocess_instance()
    assert sorted(checked_views(dataset)) == sorted(VIEWS)


def test_without_merging_by_search_id_each_instance_is_a_page_view(tmp_path):
    dataset = ads_dataset(write_ads(tmp_path / "ads"))
    dataset.set_merge_by_sid(False)
    dataset.preprocess_instance()
    assert checked_views(dataset) == [[n] for n in range(len(ADS))]


def test_with_page_views_off_preprocessing_is_a_local_shuffle(tmp_path):
    dataset = ads_dataset(write_ads(tmp_path / "ads"))
    dataset.set_enable_pv_merge(False)
    dataset.preprocess_instance()
    assert sorted(instances(dataset)) == list(range(len(ADS))) != instances(dataset)
