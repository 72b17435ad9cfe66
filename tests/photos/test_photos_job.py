"""The photos preset from end to end, on a tiny backbone."""

import shutil

import numpy as np
import pytest
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tiny import assert_identical, final_state

import remixmatch_tf as rm
from remixmatch_tf.backbones import resolution
from remixmatch_tf.graph.pool_check import PoolEvidence
from remixmatch_tf.runs import checkpoints
from remixmatch_tf.runs.own_sample import OwnSample


def head(run):
    return checkpoints.load(run / "head.npz").state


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
        own = [f"--unlabeled={pool}", f"--test={photos / 'test'}", *more]
        return rm.train(**rm.read_flags(*preset_flags, *own), run_dir=run_dir, quiet=True)

    return run


@pytest.fixture(scope="module")
def result(train, tmp_path_factory):
    return train(tmp_path_factory.mktemp("run"))


def test_the_export_computes_the_readings_that_the_head_learnt(result):
    assert result.accuracy == rm.evaluate(result.run_dir).accuracy == 100
    assert head(result.run_dir)["input_mean"].shape == (32,)


def test_its_scores_reach_tensorboard_and_summarize_without_a_trainer(result):
    assert not checkpoints.listing(result.run_dir / "tf")
    curves = EventAccumulator(str(result.run_dir / "tf")).Reload()
    assert {"accuracy", "mean_recall"} <= set(curves.Tags()["tensors"])
    assert "graph" in rm.summarize(result.run_dir).render("csv")
    assert "--lr" not in (result.run_dir / "flags.cfg").read_text()


def test_an_optimiser_s_flag_is_refused_by_name(preset_flags, command):
    assert "--lr" in command("train", *preset_flags, "--lr=0.1", status=2).err
    flags = rm.read_flags(*preset_flags)
    with pytest.raises(rm.UserError, match="--wd"):
        rm.train(**flags, wd=0.1)
    assert "--train_steps" in command("train", *preset_flags, "--train_steps=9", "--dry_run").err


@pytest.mark.slow
def test_another_method_gets_the_preset_s_optimiser(preset_flags, tmp_path):
    flags = rm.read_flags(*preset_flags, "--nocompare") | {"train_steps": 1, "cached_views": 0}
    rm.train("fixmatch", **flags, run_dir=tmp_path, quiet=True)
    assert "--lr=0.002\n" in (tmp_path / "flags.cfg").read_text()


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


def test_suggest_asks_about_the_foreign_group(result, pool, tmp_path):
    cache = {"cache_dir": tmp_path, "model": result.run_dir}
    assert "junk" in rm.suggest(pool, tmp_path / "next.csv", 5, **cache)[0].name


@pytest.mark.slow
@pytest.mark.parametrize("more", [[], ["--algorithm=supervised", "--backbone_mode=frozen"]])
def test_the_like_of_none_of_these_gets_no_label(train, photos, pool, tmp_path, more):
    rows = [f"{x},{x.parent.name}," for x in (photos / "labeled").glob("*/*")]
    # These lie among the red ones, so nothing but their role could have them refused.
    generator = np.random.default_rng(2)
    for number in range(12):
        pixels = generator.integers(-30, 30, (10, 12, 3)) + np.array([200, 30, 115])
        Image.fromarray(pixels.astype("uint8")).save(tmp_path / f"pink_{number}.png")
        rows.append(f"{tmp_path}/pink_{number}.png,,{'other' if number < 2 else ''}")
    (tmp_path / "t.csv").write_text("\n".join(["path,label,role", *rows]), "utf-8")
    flags = [f"--labeled={tmp_path / 't.csv'}", *more, *(["--train_steps=20"] if more else [])]
    result = train(tmp_path / "run", *flags)
    rm.export(result.run_dir, tmp_path / "model")
    model = rm.load_model(tmp_path / "model")
    assert len(model.class_names) == 3
    assert not model.accepted([Image.open(x) for x in tmp_path.glob("pink_*")]).any()
    assert model.accepted([Image.open(x) for x in (photos / "test").glob("*/*")]).mean() > 0.9


def test_a_run_that_began_without_a_guide_goes_on_without_one(result):
    flags = rm.read_flags("--preset=photos", "--labeled=x", f"--run_dir={result.run_dir}")
    assert flags["guide"] == ""


def test_an_image_cannot_be_both_labelled_and_none_of_these(photos, tmp_path):
    files = sorted((photos / "labeled").glob("*/*"))
    rows = [*(f"{x},{x.parent.name}," for x in files), f"{shutil.copy(files[0], tmp_path)},,other"]
    (tmp_path / "t.csv").write_text("\n".join(["path,label,role", *rows]), "utf-8")
    with pytest.raises(rm.UserError, match="role other"):
        rm.load_data(labeled=tmp_path / "t.csv", cache_dir=tmp_path)


def test_a_finished_run_keeps_its_model_and_refuses_other_images(result, train, photos, tmp_path):
    run = shutil.copytree(result.run_dir, tmp_path / "run")
    written = [(run / name).stat().st_mtime_ns for name in ("head.npz", "export/1/saved_model.pb")]
    assert train(run).accuracy == 100
    assert written == [
        (run / x).stat().st_mtime_ns for x in ("head.npz", "export/1/saved_model.pb")
    ]
    with pytest.raises(rm.UserError, match="have changed"):
        train(run, f"--labeled={photos / 'many'}")


def test_a_rerun_from_its_flagfile_leaves_the_run_to_its_own_command(result, train, tmp_path):
    run = shutil.copytree(result.run_dir, tmp_path / "run")
    rm.train(**rm.read_flags(f"--flagfile={run / 'flags.cfg'}"), run_dir=run, quiet=True)
    assert train(run).accuracy == 100


def test_it_takes_over_nothing_from_a_start_that_saved_no_weights(result, train, tmp_path):
    shutil.copy(result.run_dir / "run.json", tmp_path)
    OwnSample(np.zeros((2, 8, 8, 3), np.uint8), np.zeros((2, 12))).save(tmp_path / "own_sample.npz")
    train(tmp_path, "--nocompare")
    assert len(OwnSample.load(tmp_path / "own_sample.npz").inputs) > 100


@pytest.mark.slow
def test_a_test_that_turns_out_to_be_a_leak_loses_its_figure(train, photos, tmp_path):
    def table(name, group):
        rows = [f"{x},{x.parent.name},{group}" for x in sorted((photos / name).glob("*/*"))]
        (tmp_path / f"{name}.csv").write_text("\n".join(["path,label,group", *rows]), "utf-8")
        return f"--{name}={tmp_path / name}.csv"

    assert train(tmp_path / "run", table("labeled", ""), table("test", "")).accuracy == 100
    assert train(tmp_path / "run", table("labeled", "a"), table("test", "a")).accuracy is None
    assert "100" not in rm.summarize(tmp_path / "run").render("text").replace(str(tmp_path), "")


def test_supervised_is_the_labels_only_run(result, tmp_path):
    baseline = result.run_dir / "labels_only"
    rm.train(**rm.read_flags(f"--flagfile={baseline / 'flags.cfg'}"), run_dir=tmp_path, quiet=True)
    assert_identical(head(tmp_path), head(baseline))
    assert np.any(head(tmp_path)["ema"] != head(result.run_dir)["ema"])


def test_a_pool_that_hurts_leaves_the_labels_only_model(train, tmp_path, monkeypatch):
    monkeypatch.setattr(
        "remixmatch_tf.graph.guesses.check_pool", lambda *_: PoolEvidence(40, 1, 12)
    )
    result = train(tmp_path)
    assert_identical(head(tmp_path), head(tmp_path / "labels_only"))
    page = result.report.read_text(encoding="utf-8")
    assert "the exported model learnt the labels alone" in page
    assert "turned 12 from right to wrong, and 1 from wrong to right" in page


def test_a_fold_does_not_see_the_labels_that_it_holds_out(preset_flags, photos, command, tmp_path):
    shutil.copytree(photos / "many", tmp_path / "mine")
    (tmp_path / "mine/青/0.png").rename(tmp_path / "mine/=red/misfiled.png")
    (tmp_path / "mine/empty").mkdir()
    printed = command("train", *preset_flags, "--labeled=mine", "--run_dir=run")
    assert "by cross-validation: 95.8%" in printed.out
    assert "misfiled.png" in (tmp_path / "run/report.html").read_text(encoding="utf-8")
    assert len(rm.load_model("run").class_names) == 4


@pytest.mark.slow
def test_a_fine_tuned_student_learns_the_graph_s_guesses(result, train, tmp_path):
    short = "--train_steps=40 --lr=0.05 --ema=0.5 --batch=16 --report_kimg=1 --strong=none"
    tuned = train(tmp_path, "--backbone_mode=finetune", "--tuned_blocks=1", *short.split())
    assert tuned.accuracy == rm.evaluate(tmp_path).accuracy > 90
    assert final_state(tmp_path)["ema"].size > 5 * head(result.run_dir)["ema"].size
    assert tuned.report.read_text(encoding="utf-8").count("junk_") > 6


def test_the_graph_refuses_to_work_without_a_backbone(command):
    printed = command("train", "--algorithm=graph", "--dataset=mnist5k.1@20-1", status=2)
    assert "Give --preset=photos" in printed.err


@pytest.mark.parametrize(
    ("own_side", "count", "seconds", "side"),
    [
        (500, 3000, 1e9, 224),
        (500, 300, 120, 224),
        (500, 10**6, 1e9, 182),
        (500, 3000, 600, 224),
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
    monkeypatch.setattr("remixmatch_tf.config.defaults.has_gpu", lambda: True)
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
    assert "Guessed 42 pool" in command(*words).out
    whole = (tmp_path / "experiments/latest").resolve()
    command(*words, "--cached_pool=5000")
    assert partial != whole == (tmp_path / "experiments/latest").resolve()


@pytest.mark.slow
def test_a_pool_of_video_frames_finds_neither_new_scenes_nor_itself_strange(
    preset_flags, photos, command, tmp_path
):
    random = np.random.default_rng(0)
    (tmp_path / "frames").mkdir()
    for scene, path in enumerate(sorted((photos / "pool").glob("*/*.png"))):
        for frame in range(30 if path.parent.name == "青" else 8):
            pixels = np.asarray(Image.open(path)) + random.integers(0, 2, (10, 12, 3), np.uint8)
            Image.fromarray(pixels).save(tmp_path / f"frames/{scene}-{frame}.png")
    command("train", *preset_flags, "--unlabeled=frames", "--nocompare", "--run_dir=run")
    new = [Image.open(path) for path in (photos / "test").glob("*/*.png")]
    assert rm.load_model("run").familiarity(new).mean() > 0.3
    drift = rm.predict("run", "frames", output="labels.csv").drift
    assert not any("青" in remark for remark in drift)


def test_a_budget_decodes_no_more_than_it_could_read(preset_flags, command, monkeypatch, tmp_path):
    monkeypatch.setattr(resolution, "most_images", lambda *_: 20)
    printed = command("train", *preset_flags, "--nocompare", "--time_budget=1h", "--run_dir=run")
    assert "a random 20 of the 36 unlabelled images" in printed.err
    assert "Guessed 26 pool" in command("train", "--flagfile=run/flags.cfg", "--run_dir=run").out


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
