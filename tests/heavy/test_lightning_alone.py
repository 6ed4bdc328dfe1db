"""What our callback does in Lightning on one trainer."""

import json
import subprocess
import sys

import pytest
from checkout import FIXTURES
from loader_runs import flat
from samples import global_order

import fleetfeed as ff

pytestmark = [
    pytest.mark.heavy,
    pytest.mark.timeout(200),
    pytest.mark.xdist_group("lightning"),
    pytest.mark.filterwarnings("ignore"),
]
STORED = json.loads((FIXTURES / "lightning-3b5a3a1.json").read_text())
NUMBERS = list(range(40))


@pytest.fixture
def alone():
    import lightning_alone

    return lightning_alone


@pytest.mark.parametrize("name", STORED)
def test_a_released_checkpoint_resumes(alone, tmp_path, name):
    path = alone.write_checkpoint(STORED[name]["checkpoint"], tmp_path / "old.ckpt")
    model, loader = alone.Model(), alone.loader_of(tmp_path, name.split(",")[0])
    alone.trainer_with().fit(model, loader, ckpt_path=path)
    assert model.seen == STORED[name]["rest"]


@pytest.mark.parametrize("kind", ["shuffled", "stream"])
def test_epochs_that_are_cut_short_starve_no_row(alone, tmp_path, kind):
    trainer, model = alone.trainer_with(limit_train_batches=2, max_epochs=4), alone.Model()
    trainer.fit(model, alone.loader_of(tmp_path, kind))
    assert [sorted(flat(model.seen[:4])), sorted(flat(model.seen[4:]))] == [NUMBERS] * 2


def test_every_evaluation_begins_at_the_start(alone, tmp_path):
    loader, model = alone.loader_of(tmp_path, shuffle=False), alone.Model()
    cut = alone.trainer_with(limit_predict_batches=2)
    assert [flat(cut.predict(model, loader)) for _ in range(2)] == [NUMBERS[:20]] * 2
    assert flat(alone.trainer_with().predict(model, loader)) == NUMBERS


def test_a_second_fit_goes_on_from_the_first(alone, tmp_path):
    loader, model = alone.loader_of(tmp_path), alone.Model()
    loader.set_epoch(5)
    for _ in range(2):
        alone.trainer_with(max_epochs=1, limit_val_batches=0).fit(model, loader)
    assert flat(model.seen) == global_order(NUMBERS, 7, 5) + global_order(NUMBERS, 7, 6)


@pytest.mark.parametrize("kind", ["shuffled", "stream"])
def test_a_later_epoch_lets_a_cut_run_go_on_with_other_data(alone, tmp_path, kind):
    (trainer := alone.trainer_with(max_steps=2)).fit(alone.Model(), alone.loader_of(tmp_path, kind))
    trainer.save_checkpoint(path := tmp_path / "cut.ckpt")

    def resume(epoch):
        model, loader = alone.Model(), alone.loader_of(tmp_path, kind, alone.ROWS[5:])
        if epoch:
            loader.set_epoch(epoch)
        alone.trainer_with(max_epochs=1).fit(model, loader, ckpt_path=path)
        return sorted(flat(model.seen))

    with pytest.raises(ff.ConfigError, match="passing a later one to the loader's set_epoch"):
        resume(None)
    assert resume(1) == NUMBERS[5:]


def test_one_loader_cannot_both_train_and_validate(alone, tmp_path):
    loader = alone.loader_of(tmp_path)
    with pytest.raises(ff.ConfigError, match="give validation its own"):
        alone.trainer_with().fit(alone.Model(), loader, loader)


def test_the_callback_imports_nothing_for_other_loaders(tmp_path):
    script = """if True:
        import sys, pytorch_lightning as pl, torch
        from pytorch_lightning.demos.boring_classes import BoringModel

        trainer = pl.Trainer(max_steps=2, logger=False, enable_progress_bar=False)
        trainer.fit(BoringModel())
        assert "FleetfeedLoaders" in [type(each).__name__ for each in trainer.callbacks]
        assert "fleetfeed" not in str(torch.load(trainer.checkpoint_callback.best_model_path))
        assert not {"fleetfeed._native", "fleetfeed.loader"} & set(sys.modules)
    """
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
