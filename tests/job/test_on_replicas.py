"""Jobs that train several times in one process, under the reduction that GPUs get."""

import json

import numpy as np
import pytest
from tiny import NETWORK, assert_close, final_state, random_data

import remixmatch_tf as rm

pytestmark = [pytest.mark.slow, pytest.mark.parametrize("replicas", [2, 4])]

# With these, replicas draw nothing of their own, and so must learn what one device does.
FLAGS = {**NETWORK, "batch": 16, "train_steps": 4, "optimizer": "sgd", "sync_bn": True}
FLAGS |= {"flip": False, "shift": 0, "quiet": True}


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """Runs a job with a baseline and folds, once for each number of replicas."""
    source, done = random_data(), {}
    data = rm.Data.from_arrays(source.test.images, source.test.labels, source.unlabeled.images)

    def run(replicas):
        if replicas not in done:
            flags = FLAGS | {"run_dir": tmp_path_factory.mktemp("job"), "replicas": replicas}
            done[replicas] = rm.train("pi_model", data=data, compare=True, folds=2, **flags)
        return done[replicas].run_dir

    return run


def test_a_run_its_baseline_and_their_folds_learn_what_one_device_does(replicas, job):
    for name in (".", "labels_only"):
        assert_close(final_state(job(replicas) / name), final_state(job(1) / name), 1e-4)
    folds, alone = (json.loads((job(n) / "job.json").read_text())["folds"] for n in (replicas, 1))
    assert len(folds) == 4
    for name in folds:
        assert_close(folds[name], alone[name], 1e-3)


def test_rounds_follow_each_other(replicas, tmp_path):
    flags = FLAGS | {"sync_bn": False, "rounds": 2, "replicas": replicas}
    result = rm.train("supervised", data=random_data(), run_dir=tmp_path, **flags)
    teacher, student = final_state(tmp_path / "round_1"), final_state(tmp_path)
    assert teacher["updates"] == student["updates"] == 4
    assert not np.allclose(teacher["weights"], student["weights"])
    assert rm.load_model(result.export_dir).class_ids(random_data().test.images).shape == (30,)
