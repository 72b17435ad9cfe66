import json

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tiny import DIGITS, NETWORK, random_data

import remixmatch_tf as rm
from remixmatch_tf.datasets.arrays import Part
from remixmatch_tf.runs import checkpoints
from remixmatch_tf.support.scores import Scores
from remixmatch_tf.training.evaluation import Evaluator


@pytest.mark.slow
def test_an_open_set_run_gives_the_same_scores_everywhere(tmp_path, capsys):
    flags = DIGITS | {"dataset": "mnist5k.1@24-50", "known_classes": "2-7", "pool_skew": 10}
    result = rm.train("pi_model", **flags, train_steps=20, compare=True, train_dir=tmp_path)
    printed = capsys.readouterr()
    assert f"AUROC {result.auroc:.2f}" in printed.out + printed.err
    assert f"AUROC: {result.auroc:.1f}%; labels only" in printed.out + printed.err

    evaluation = rm.evaluate(result.run_dir)
    assert (evaluation.count, evaluation.strangers) == (600, 400)
    assert (evaluation.accuracy, evaluation.mean_recall, evaluation.auroc) == pytest.approx(
        (result.accuracy, result.mean_recall, result.auroc), abs=0.05
    )
    page = result.report.read_text(encoding="utf-8")
    assert f"right on {result.accuracy:.1f}% of 600 test images of known classes" in page
    assert f'<th>AUROC</th><td class="number">{result.auroc:.1f}%' in page
    (cell,) = rm.summarize(tmp_path, on="test").rows["pi_model"].values()
    # A table follows the papers' average of the weights, even where the export does not.
    last = json.loads((result.run_dir / "stats/history.json").read_text())["reports"][-1]
    assert cell.measure("auroc") == (last["scores"]["test"]["auroc"], None)
    assert last["exported"]["scores"]["test"]["auroc"] == result.auroc
    tags = EventAccumulator(str(result.run_dir / "tf")).Reload().Tags()["tensors"]
    assert {"mean_recall", "auroc", "auroc/valid", "open_recall"} <= set(tags)

    again = rm.train(**rm.read_flags(f"--flagfile={result.run_dir / 'flags.cfg'}"))
    assert (again.run_dir, again.auroc) == (result.run_dir, result.auroc)


@pytest.mark.slow
@pytest.mark.parametrize(("measure", "update"), [("accuracy", 1), ("mean_recall", 2)])
def test_the_chosen_measure_picks_the_checkpoint(measure, update, tmp_path, monkeypatch):
    """The first evaluation is the most accurate, and the second has the best mean recall."""
    data, planned = random_data(), {1: Scores(90, 40), 2: Scores(70, 80), 3: Scores(60, 50)}
    data = rm.Data(**vars(data) | {"valid": Part(data.test.images[:10], data.test.labels[:10])})

    def scores(_self, state, _weights="ema"):
        return dict.fromkeys(("train", "valid", "test"), planned[int(state["updates"])])

    monkeypatch.setattr(Evaluator, "scores", scores)
    flags = {"batch": 8, "train_steps": 3, "report_kimg": 0, "select_by": measure, **NETWORK}
    result = rm.train("supervised", data=data, **flags, train_dir=tmp_path, quiet=True)
    assert checkpoints.best(result.run_dir / "tf").step == 8 * update
    assert rm.export(result.run_dir, tmp_path / "again") == 8 * update
