"""The export is the model that was trained, however short the run and wherever it stops."""

import keras
import numpy as np
import pytest
from tiny import NETWORK, assert_identical, make_trainer, random_data, trained

import remixmatch_tf as rm
from remixmatch_tf.runs import checkpoints
from remixmatch_tf.runs.history import History

SHORT = {"batch": 16, "lr": 0.02, "strong": "none", "quiet": True}


def accuracy_of(model, part):
    return 100 * np.mean(rm.load_model(model).class_ids(part.images) == part.labels)


@pytest.mark.slow
def test_a_short_run_and_its_earlier_checkpoint_export_what_they_learnt(tmp_path):
    data = random_data()
    flags = {**SHORT, **NETWORK, "train_steps": 150, "save_kimg": 1, "run_dir": tmp_path / "run"}
    result = rm.train("supervised", data=data, **flags)
    assert result.accuracy == accuracy_of(result.export_dir, data.test) > 95

    # A run that was stopped has only its checkpoints.
    (result.run_dir / "tf" / checkpoints.BEST).unlink()
    checkpoints.listing(result.run_dir / "tf")[-1].unlink()
    assert rm.export(result.run_dir, tmp_path / "early") == 128 * 16
    assert accuracy_of(tmp_path / "early", data.test) > 95


@pytest.mark.slow
def test_a_named_set_keeps_the_papers_curve_and_reports_its_export(tmp_path):
    digits = {"dataset": "mnist5k-1", "image_size": 8}
    flags = {**SHORT, **digits, "arch": "quick", "filters": 16, "scales": 1, "train_steps": 200}
    result = rm.train("supervised", **flags, run_dir=tmp_path)
    served = accuracy_of(result.export_dir, rm.load_data(**digits).test)
    assert result.accuracy == pytest.approx(served)
    assert served > 60
    assert History(tmp_path / "stats", 200 * 16).medians()["last01"] < 30


def test_statistics_are_measured_whatever_a_layer_s_momentum_and_frozen_ones_stay():
    def network(_shape, classes):
        layers = keras.layers
        frozen = layers.BatchNormalization(trainable=False, moving_mean_initializer="ones")
        moving = layers.BatchNormalization(momentum=0.97)
        return keras.Sequential([frozen, moving, layers.Flatten(), layers.Dense(classes)])

    data = random_data((8, 8, 1))
    trainer = make_trainer("supervised", data, network, strong="none", ema=0)
    state = trained(trainer, 2)
    replaced = trainer.for_export(state)
    assert replaced.keys() == {"statistics"}
    inputs = (data.labeled.images / 127.5 - 1 - 1) / np.sqrt(1 + 1e-3)
    expected = [1, 0, 1, 1, inputs.mean(), inputs.var()]
    np.testing.assert_allclose(replaced["statistics"], expected, atol=0.01)
    assert_identical(trainer.state(), state)


@pytest.mark.parametrize(
    "flags", [{"ema": 0.1, "bn_momentum": 0.1}, {"ema_span": 0.02, "bn_span": 0.02}]
)
def test_averages_that_have_caught_up_are_exported_as_they_are(flags):
    trainer = make_trainer("supervised", strong="none", **flags)
    assert not trainer.for_export(trained(trainer, 4))
