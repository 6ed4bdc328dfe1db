"""Any trainer may save the features, whichever of the files it has read."""

import warnings

import numpy as np
import pandas as pd
from cluster import outcome_of

import fleetfeed as ff

SLOTS = [ff.Slot("x", "float32", [], default=-1), ff.Slot("tags", "int64", hashed=True)]


def served_after_training(folder):
    fleet, results = ff.init(), []
    warnings.filterwarnings("ignore", "the ranks differ in list_separator")
    rank = fleet.worker_index()
    for kind, shuffle in (
        (ff.InMemoryDataset, True),
        (ff.InMemoryDataset, False),
        (ff.QueueDataset, False),
    ):
        dataset, features = (
            kind(),
            ff.Features(x=ff.col("x").fill_nan(99), n=ff.col("tags").length()),
        )
        dataset.init(use_var=SLOTS, data_format="csv", list_separator="|" * rank)
        dataset.set_filelist(f"{folder}/{rank}.csv")
        if kind is ff.InMemoryDataset:
            dataset.load_into_memory()
        dataset.set_features(features)
        list(ff.Loader(dataset, fleet=fleet, seed=1, shuffle=shuffle))
        features.save(path := f"{folder}/{rank}.features")
        served = ff.Features.load(path)
        requests = (
            {"x": [np.nan], "tags": ["a"]},
            pd.DataFrame({"x": [np.nan], "tags": "a"}),
            {"x": [1], "tags": ["a|b"]},
        )
        results.append([str(outcome_of(lambda: served(each)["x"].tolist())) for each in requests])  # noqa: B023
    return results


def test_each_trainer_knows_how_all_read_their_files(cluster, tmp_path):
    (tmp_path / "0.csv").write_text("x,tags\n1,a\n,b\n")
    (tmp_path / "1.csv").write_text("x,tags\nnan,a|b\n2,c\n")
    for results in cluster.run(served_after_training, 2, folder=str(tmp_path)):
        for listed, frame, split in results:
            assert "[99.0]" in listed
            assert "a NaN may be a value or a missing one" in frame
            assert "list_separator" in split
