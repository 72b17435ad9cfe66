"""What every algorithm in the name table must do."""

import functools

import numpy as np
import pytest
import tensorflow as tf
from tiny import assert_close, assert_identical, make_trainer, random_data, trained

from remixmatch_tf.algorithms import ALGORITHMS
from remixmatch_tf.datasets.arrays import Data, Part

pytestmark = pytest.mark.parametrize("name", ALGORITHMS, scope="module")

# Every term of each loss counts from the first update. VAT's own probe is all rounding noise.
EAGER = {"warmup_kimg": 0, "warmup_pos": 0, "confidence": 0.4, "threshold": 0.4, "vat_xi": 0.5}
EAGER |= {"bank_warmup": 0}


def build(name, data=None, **flags):
    """With SGD, since Adam blows up the rounding in gradients that are nearly zero."""
    own = {flag: value for flag, value in EAGER.items() if flag in ALGORITHMS[name].flags()}
    return make_trainer(name, data, strong="none", optimizer="sgd", ema=0.5, **own, **flags)


@functools.cache
def reference(name):
    """The states after 0, 2 and 4 updates."""
    trainer = build(name)
    return trainer.state(), trained(trainer, 2), trained(trainer, 2)


def test_an_update_moves_weights_average_and_statistics(name):
    before, after, _ = reference(name)
    for entry in ("weights", "ema", "statistics"):
        assert np.isfinite(after[entry]).all()
        assert np.mean(before[entry] != after[entry]) > 0.9, entry


@pytest.mark.slow
def test_one_compiled_program_equals_the_uncompiled_step(name):
    trainer = build(name, augment_in="step")
    assert_close(trained(trainer, 2), reference(name)[1], 1e-4)
    assert "HloModule" in trainer.step_function.experimental_get_compiler_ir(None)()
    captured = trainer.step_function.get_concrete_function(None).variables
    assert len(captured) > len(trainer.variables)
    assert tf.int32 not in {variable.dtype for variable in captured}


@pytest.mark.slow
def test_resumes_exactly_and_never_learns_from_hidden_labels(name):
    data = random_data()
    mislabeled = Part(data.unlabeled.images, np.roll(data.unlabeled.labels, 1))
    trainer = build(name, Data(data.labeled, mislabeled, data.valid, data.test, data.class_names))
    trainer.restore(reference(name)[1])
    assert_identical(trained(trainer, 2), reference(name)[2])


@pytest.mark.slow
def test_two_replicas_stay_equal_and_resume_exactly(name):
    trainer = build(name, replicas=2)
    halfway, end = trained(trainer, 2), trained(trainer, 2)
    assert np.isfinite(trainer.metrics.means()["losses/total"])
    for entry, variable in trainer.variables.items():
        first, second = variable.values
        np.testing.assert_array_equal(first.numpy(), second.numpy(), err_msg=entry)

    # Gradients are averaged, not summed: the step is about as long as one device's.
    start, single, _ = reference(name)
    lengths = [np.linalg.norm(state["weights"] - start["weights"]) for state in (halfway, single)]
    assert 0.5 < lengths[0] / lengths[1] < 1.6

    trainer.restore(halfway)
    assert_identical(trained(trainer, 2), end)
