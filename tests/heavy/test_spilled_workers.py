import pytest
from samples import global_order, loaded, rows_of, write_parts

import fleetfeed as ff

pytestmark = pytest.mark.heavy


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_workers_read_the_piles_of_their_trainer(tmp_path, method):
    from torch.utils.data import DataLoader

    paths, rows = write_parts(tmp_path, [2000])
    dataset = loaded(paths, spill_dir=tmp_path, memory_limit=30_000)
    assert dataset.global_shuffle(seed=7).bytes_spilled
    options = {"batch_size": None, "num_workers": 2, "multiprocessing_context": method}
    loader = DataLoader(ff.torch.IterableDataset(dataset), **options)
    assert rows_of(loader) == global_order(rows, 7, 0)
