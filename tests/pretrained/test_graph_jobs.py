"""The photos preset from end to end, on a tiny backbone."""

import shutil

import numpy as np
import pytest
from PIL import Image
from remixmatch_tf.photos.graph import guess_file
from tiny import assert_identical, final_state

import remixmatch_tf as rm
from remixmatch_tf.backbones import resolution
from remixmatch_tf.graph.pool_check import PoolEvidence
from remixmatch_tf.job import graph_teacher
from remixmatch_tf.runs import checkpoints
from remixmatch_tf.training.budget import head_length


@pytest.fixture(scope="module")
def pool(photos, tmp_path_factory):
    """The three colours in shares of 4:2:1, and 30 yellow images that belong to none."""
    folder, generator = tmp_path_factory.mktemp("pool"), np.random.default_rng(1)
    counts = {(200, 30, 30): 80, (30, 200, 30): 40, (30, 30, 200): 20, (225, 225, 30): 30}
    for kind, (colour, count) in enumerate(counts.items()):
        for number in range(count):
            pixels = generator.integers(-30, 30, (10, 12, 3)) + colour
            name = f"{'junk' if kind == 3 else kind}_{number}.png"
            Image.fromarray(pixels.astype("uint8")).save(folder / name)
    return folder


@pytest.fixture(scope="module")
def train(preset_flags, photos, pool):
    def run(run_dir, *more):
        own = [f"--unlabeled={pool}", f"--test={photos / 'test'}", "--cached_views=0", *more]
        return rm.train(**rm.read_flags(*preset_flags, *own), run_dir=run_dir, quiet=True)

    return run


@pytest.fixture(scope="module")
def result(train, tmp_path_factory):
    return train(tmp_path_factory.mktemp("run"))


def test_the_export_computes_the_readings_that_the_head_learnt(result):
    assert result.accuracy == rm.evaluate(result.run_dir).accuracy == 100
    assert final_state(result.run_dir)["input_mean"].shape == (32,)
    assert max(path.stat().st_size for path in checkpoints.listing(result.run_dir / "tf")) < 20_000


def test_the_report_shows_the_shares_and_the_foreign_images(result):
    page = result.report.read_text(encoding="utf-8")
    foreign = page[page.index("Unfamiliar images") : page.index("The oddest of the other")]
    assert "About 17.6% of the pool" in foreign  # 30 of the 170 without a label
    assert foreign.count("<figure>") == foreign.count("junk_") == page.count("junk_") > 6
    assert all(f'"number">{share}%' in page for share in (56, 29, 15))


def test_the_pool_s_foreign_images_are_unfamiliar(result, pool):
    model = rm.load_model(result.run_dir)
    junk, own = (
        model.familiarity([np.array(Image.open(path)) for path in pool.glob(pattern)])
        for pattern in ("junk_*", "[012]_*")
    )
    assert junk.max() < 0.05
    assert np.mean(own >= 0.05) > 0.9


def test_it_resumes_with_the_guesses_that_it_began_with(result, train, tmp_path, monkeypatch):
    run = shutil.copytree(train(tmp_path / "whole", "--save_kimg=0").run_dir, tmp_path / "broken")
    checkpoints.listing(run / "tf")[-1].unlink()
    monkeypatch.setattr(graph_teacher, "guess_pool", lambda *_: pytest.fail("it guessed again"))
    train(run, "--save_kimg=0")
    assert_identical(final_state(run), final_state(result.run_dir))


def test_supervised_is_the_labels_only_run(result, tmp_path):
    baseline = result.run_dir / "labels_only"
    rm.train(**rm.read_flags(f"--flagfile={baseline / 'flags.cfg'}"), run_dir=tmp_path, quiet=True)
    assert_identical(final_state(tmp_path), final_state(baseline))
    assert not (tmp_path / "guesses.npz").exists()
    assert np.any(final_state(tmp_path)["ema"] != final_state(result.run_dir)["ema"])


def test_a_pool_that_hurts_leaves_the_labels_only_model(train, tmp_path, monkeypatch):
    monkeypatch.setattr(
        "remixmatch_tf.graph.guesses.check_pool", lambda *_: PoolEvidence(40, 1, 12)
    )
    result = train(tmp_path)
    assert_identical(final_state(tmp_path), final_state(tmp_path / "labels_only"))
    page = result.report.read_text(encoding="utf-8")
    assert "the exported model learnt the labels alone" in page
    assert "turned 12 from right to wrong, and 1 from wrong to right" in page


@pytest.mark.slow
def test_each_fold_guesses_without_the_labels_that_it_holds_out(
    preset_flags, photos, command, monkeypatch
):
    seen, real = [], graph_teacher.guess_pool
    monkeypatch.setattr(
        graph_teacher, "guess_pool", lambda *all: seen.append(len(all[1])) or real(*all)
    )
    printed = command("train", *preset_flags, f"--labeled={photos / 'many'}", "--folds=2")
    assert seen == [24, 12, 12]
    assert "24 labelled images, by cross-validation: 100.0%" in printed.out


@pytest.mark.slow
def test_a_fine_tuned_student_learns_the_same_guesses(result, train, tmp_path):
    tuned = train(tmp_path, "--backbone_mode=finetune", "--tuned_blocks=1")
    first, second = (guess_file.load(each.run_dir / "guesses.npz") for each in (result, tuned))
    np.testing.assert_array_equal(first.taught_rows, second.taught_rows)
    assert tuned.accuracy == rm.evaluate(tmp_path).accuracy > 90
    assert final_state(tmp_path)["ema"].size > 5 * final_state(result.run_dir)["ema"].size
    assert tuned.report.read_text(encoding="utf-8").count("junk_") > 6


@pytest.mark.slow
def test_under_a_budget_the_head_stops_once_it_has_converged(train, tmp_path, monkeypatch):
    monkeypatch.setattr(head_length, "_SHORTEST", 20)
    budgeted = train(tmp_path / "budget", "--time_budget=10h", "--nocompare")
    assert "--train_steps=40\n" in (budgeted.run_dir / "flags.cfg").read_text()
    fixed = train(tmp_path / "fixed", "--nocompare")
    assert_identical(final_state(budgeted.run_dir), final_state(fixed.run_dir))


def test_the_graph_refuses_to_work_without_a_backbone(command):
    printed = command("train", "--algorithm=graph", "--dataset=mnist5k.1@20-1", status=2)
    assert "Give --preset=photos" in printed.err


@pytest.mark.parametrize(
    ("own_side", "count", "seconds", "side"),
    [
        (500, 3000, 1e9, 224),
        (500, 300, 120, 224),
        (500, 10**6, 1e9, 182),
        (500, 3000, 600, 182),
        (64, 1000, 1e9, 182),
        (500, 10**6, 120, 126),
        (500, 10**6, 10, 98),
    ],
)
def test_the_side_follows_the_images_and_the_budget(own_side, count, seconds, side, monkeypatch):
    monkeypatch.setattr(resolution, "native_side", lambda _: None)
    monkeypatch.setattr("os.cpu_count", lambda: 1)
    assert resolution.suited_side("", own_side, count, seconds) == side
    monkeypatch.setattr(resolution, "native_side", lambda _: 224)
    assert resolution.suited_side("", own_side, count, seconds) == 224


def test_a_gpu_gets_the_same_recipe(command, monkeypatch):
    monkeypatch.setattr("remixmatch_tf.config.resolve.has_gpu", lambda: True)
    printed = command("train", "--preset=photos", "--labeled=x", "--dry_run")
    assert "--algorithm=graph\n" in printed.out
    assert "--backbone_mode=cached\n" in printed.out
    assert not printed.err


@pytest.mark.slow
def test_a_run_on_part_of_the_pool_is_not_returned_for_all_of_it(preset_flags, command, tmp_path):
    words = ["train", *preset_flags, "--nocompare"]
    command(*words, "--cached_pool=10")
    partial = (tmp_path / "experiments/latest").resolve()
    assert "began with 10 pool images" in command(*words, f"--run_dir={partial}", status=2).err
    assert "Features: 42 of" in command(*words).out
    assert "already finished" in command(*words, "--cached_pool=5000").out


def test_a_budget_decodes_no_more_than_it_could_read(preset_flags, command, monkeypatch, tmp_path):
    monkeypatch.setattr(resolution, "most_images", lambda *_: 20)
    monkeypatch.setattr(head_length, "converged_length", lambda *_: 4)
    printed = command("train", *preset_flags, "--nocompare", "--time_budget=1h", "--run_dir=run")
    assert "a random 20 of the 36 unlabelled images" in printed.err
    assert "already finished" in command("train", "--flagfile=run/flags.cfg", "--run_dir=run").out


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("--algorithm=supervised --teacher=run --arch=quick", "--algorithm=supervised\n"),
        ("--algorithm=supervised", "--labeled_views=0\n"),
        ("--algorithm=fixmatch", "--labeled_views=128\n"),
        ("--algorithm=fixmatch", "--uratio=2\n"),
    ],
)
def test_other_algorithms_get_their_own_settings_after_the_preset(line, expected, command):
    assert (
        expected
        in command("train", "--preset=photos", "--labeled=x", *line.split(), "--dry_run").out
    )
