import pytest

import remixmatch_tf as rm

pytestmark = pytest.mark.slow


def test_unlabelled_digits_raise_the_accuracy(tmp_path):
    """The baseline gives the unlabelled loss no weight, so that only the pool differs."""
    flags = {"dataset": "mnist5k.1@40-0", "image_size": 14, "arch": "quick", "filters": 12}
    flags |= {"batch": 16, "train_steps": 300, "lr": 0.02, "optimizer": "muon", "strong": "none"}
    flags |= {"ema": 0.9, "bn_momentum": 0.9, "w_rot": 0, "seed": 1, "quiet": True}
    with_pool, without = (
        rm.train("quickmatch", **flags, wu=wu, run_dir=tmp_path / str(wu)).accuracy for wu in (3, 0)
    )
    assert with_pool > without + 5
