"""The shipped flagfiles, against the settings of the original's run lists and scripts."""

import re
from pathlib import Path

import numpy as np
import pytest

from remixmatch_tf.algorithms.common.mixing import MIX_MODES
from remixmatch_tf.cli.arguments import expand, presets
from remixmatch_tf.cli.train import resolve
from remixmatch_tf.config.defaults import configure
from remixmatch_tf.datasets.named.names import DatasetName

ARXIV = {"mixmatch": "1905.02249", "remixmatch": "1911.09785", "fixmatch": "2001.07685"}
PRESETS = presets()
PAPER_RUNS = [name for name in PRESETS if name.partition("_paper/")[0] in ARXIV]
ABLATIONS = [name for name in PRESETS if name.startswith("ablations/")]

ADAM = {"optimizer": "adam", "lr": 0.002, "lr_schedule": "constant", "wd_mode": "decay"}
SGD = {"optimizer": "sgd", "lr": 0.03, "lr_schedule": "cosine", "wd_mode": "l2"}

# On cifar10, svhn_noextra and svhn.
MIXMATCH_RUN_LISTS = {
    "mixmatch": {"wd": [0.02] * 3, "beta": [0.75, 0.75, 0.25], "w_match": [75, 250, 250]},
    "mean_teacher": {"wd": [0.2, 0.02, 0.02], "consistency_weight": [50, 150, 180]},
    "pi_model": {"wd": [0.02, 0.2, 0.2], "consistency_weight": [20, 5, 5]},
    "pseudo_label": {"wd": [0.02] * 3, "consistency_weight": [1, 2, 2]},
    "ict": {"wd": [0.02] * 3, "beta": [0.75, 0.5, 0.5], "consistency_weight": [1000, 20, 20]},
    "mixup": {"wd": [0.02] * 3, "beta": [0.75, 0.25, 0.25]},
    "vat": {"wd": [0.02] * 3, "vat": [0.3] * 3, "vat_eps": [6] * 3},
    "supervised": {"wd": [0.02, 0.002, 0.002], "smoothing": [0.001, 0.01, 0.01]},
    "supervised_mixup": {"wd": [0.002] * 3, "beta": [0.5] * 3},
}
LARGE = {"filters": 135, "wd": 0.04, "beta": 0.75}
PUBLISHED_SETTINGS = {
    "mixmatch_paper/mixmatch_cifar10_large": {**LARGE, "w_match": 75},
    "mixmatch_paper/mixmatch_cifar100_large": {**LARGE, "w_match": 150},
    "mixmatch_paper/mixmatch_stl10": {"scales": 4, "beta": 0.75, "w_match": 50},
    "mixmatch_paper/supervised_cifar100": {"wd": 0.02, "smoothing": 0.001},
    "mixmatch_paper/supervised_mixup_cifar10_large": {"filters": 135, "wd": 0.002},
    "mixmatch_paper/supervised_mixup_cifar100_large": {"filters": 135, "wd": 0.002},
    "remixmatch_paper/remixmatch_cifar10": {**ADAM, "K": 8, "cta_variant": "remixmatch"},
    "remixmatch_paper/remixmatch_svhn_noextra": {"K": 8, "wd": 0.02, "labeled_in_pool": True},
    "remixmatch_paper/remixmatch_cifar10_40": {"K": 1, "w_rot": 2, "warmup_kimg": 8192},
    "remixmatch_paper/remixmatch_svhn_noextra_40": {"K": 1, "w_rot": 3, "warmup_kimg": 1024},
    "remixmatch_paper/remixmatch_stl10": {"K": 4, "scales": 4, "augment": "d.x.d"},
    "fixmatch_paper/barely_supervised": {"algorithm": "fixmatch", "dataset": "cifar10.1@10-1"},
}

CTA_WITH_CUTOUT = {"strong": "cta", "cutout": True, "strong_labeled": False}
RANDAUGMENT = {"strong": "randaugment", "augment": "d.d.rac", "cutout": True}
FIXMATCH_SCRIPTS = {
    "pi_model": {"strong": "none", "consistency_weight": 10},
    "pseudo_label": {"strong": "none", "consistency_weight": 1},
    "mean_teacher": {"strong": "none", "consistency_weight": 50},
    "mixmatch": {"strong": "none", "beta": 0.5, "w_match": 100},
    "uda": {**RANDAUGMENT, "temperature": 1, "uratio": 7},
    "remixmatch": {"cta_variant": "fixmatch", "cutout": False, "K": 1, "lr": 0.002, "wd": 0.02},
    "fixmatch": {**CTA_WITH_CUTOUT, "cta_variant": "fixmatch", "confidence": 0.95, "uratio": 7},
    "fixmatch_ra": {**RANDAUGMENT, "confidence": 0.95, "uratio": 7},
}
FIXMATCH_NETWORKS = {
    "cifar10": {"filters": 32},
    "cifar100": {"filters": 128},
    "svhn_noextra": {"filters": 32},
    "stl10": {"filters": 32, "scales": 4},
}

SPLIT_3 = {"dataset": "cifar10.3@250-1"}
CHANGES = {
    "mixmatch_base": {**SPLIT_3, "w_match": 100, "warmup_kimg": 128},
    "mixmatch_nu": {"nu": 1},
    "mixmatch_no_sharpening": {"T": 1},
    "mixmatch_ema_guess": {"use_ema_guess": True},
    "mixmatch_mix_none": {"mixmode": "."},
    "mixmatch_mix_xx": {"mixmode": "xx."},
    "mixmatch_mix_yy": {"mixmode": ".yy"},
    "mixmatch_mix_xx_yy": {"mixmode": "xx.yy"},
    "mixmatch_mix_xx_yxy": {"mixmode": "xx.yxy"},
    "mixmatch_mix_xx_yx": {"mixmode": "xx.yx"},
    "mixmatch_mix_xxy": {"mixmode": "xxy."},
    "mixmatch_mix_yxy": {"mixmode": ".yxy"},
    "remixmatch_base": SPLIT_3,
    "remixmatch_k": {"K": 1},
    "remixmatch_no_premixup": {"w_kl": 0},
    "remixmatch_no_rotation": {"w_rot": 0},
    "remixmatch_no_alignment": {"use_dm": False},
    "remixmatch_l2": {"use_xe": False, "w_match": 75},
    "remixmatch_no_weak": {"anchoring": "strong.strong"},
    "remixmatch_no_strong": {"strong": "none", "redux": "swap"},
    "remixmatch_no_strong_mean": {"strong": "none", "redux": "mean"},
    "fixmatch_base": SPLIT_3,
    "fixmatch_confidence": {"confidence": 0.5},
    "fixmatch_sharpen": {"T": 0.5},
    "fixmatch_soft_labels": {"soft_labels": True, "T": 0.5},
    "fixmatch_no_cutout": {"cutout": False},
    "fixmatch_only_cutout": {"adepth": 0},
    "fixmatch_weak_weak": {"anchoring": "weak.weak"},
    "fixmatch_strong_weak": {"anchoring": "strong.weak"},
    "fixmatch_strong_strong": {"anchoring": "strong.strong"},
    "fixmatch_adam": {"optimizer": "adam", "lr": 0.002, "beta1": 0.9, "beta2": 0.999},
    "fixmatch_momentum": {"momentum": 0.5},
    "fixmatch_no_nesterov": {"nesterov": False},
    "fixmatch_lr": {"lr": 0.01},
    "fixmatch_linear_lr": {"lr_schedule": "linear", "lr_end": 0.02},
    "fixmatch_constant_lr": {"lr_schedule": "constant"},
    "fixmatch_uratio": {"uratio": 1},
    "fixmatch_uratio_scaled_lr": {"uratio": 1, "lr_images": 512},
    "fixmatch_wd": {"wd": 0.00005},
    "fixmatch_mean_teacher": {"guess_from": "ema"},
    "fixmatch_mean_teacher_train": {"guess_from": "ema_train"},
}


def request_for(preset, *flags):
    return resolve(expand([f"--preset={preset}", *flags]))


def settings(preset, *flags):
    return request_for(preset, *flags).config.values()


def assert_has(preset, expected):
    values = settings(preset)
    assert {name: values.get(name) for name in expected} == expected


def changes(before, after):
    """A flag that has become idle is no change: it follows from another."""
    return {name: value for name, value in after.items() if before.get(name) != value}


def comments(preset):
    lines = PRESETS[preset].read_text(encoding="utf-8").splitlines()
    return " ".join(line.lstrip("# ") for line in lines if line.startswith("#"))


@pytest.mark.parametrize("preset", PRESETS)
def test_resolves_from_any_folder_without_notices(preset, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    request = request_for(preset)
    assert request.notices + request.config.cautions() == []


@pytest.mark.parametrize("preset", PAPER_RUNS + ABLATIONS)
def test_header_gives_the_source_and_marks_its_figures(preset):
    paper = preset.removeprefix("ablations/").partition("_")[0]
    header = comments(preset)
    assert f"(arXiv {ARXIV[paper]})" in header
    quoted = re.search(r"Published [^:]*, not measured here: (\d+: )?\d+\.\d\d", header)
    assert bool(quoted) != ("No published figure is quoted." in header)


@pytest.mark.parametrize("preset", PAPER_RUNS)
def test_paper_run_is_full_length_and_named_for_its_settings(preset):
    values = settings(preset)
    dataset = DatasetName.parse(values["dataset"])
    assert (dataset.valid, values["batch"], values["train_kimg"]) == (1, 64, 65536)
    assert values["shuffle_buffer"] == 8192
    assert (dataset.labels is None) == values["algorithm"].startswith("supervised")
    named = f"{values['algorithm']}(_ra)?_{dataset.set}(_large|_{dataset.labels})?"
    assert re.fullmatch(f"{named}|barely_supervised", preset.partition("/")[2])


@pytest.mark.parametrize("preset", PAPER_RUNS)
def test_paper_run_repeats_no_default(preset):
    values = settings(preset)
    defaults = configure(values["algorithm"], {}).values()
    recipe = configure(values["algorithm"], {"optimizer": values["optimizer"]}).values()
    given = {each.name for each in expand([f"--preset={preset}"])} - {"algorithm", "dataset"}
    assert [name for name in given if values[name] == defaults[name] == recipe[name]] == []


@pytest.mark.parametrize("method", MIXMATCH_RUN_LISTS)
@pytest.mark.parametrize(("column", "set_name"), [*enumerate(["cifar10", "svhn_noextra", "svhn"])])
def test_mixmatch_paper_follows_its_run_lists(method, column, set_name):
    expected = {name: row[column] for name, row in MIXMATCH_RUN_LISTS[method].items()}
    if not method.startswith("supervised"):
        expected["labeled_in_pool"] = False
    assert_has(f"mixmatch_paper/{method}_{set_name}", {**ADAM, "strong": "none", **expected})


@pytest.mark.parametrize("preset", PUBLISHED_SETTINGS)
def test_published_settings(preset):
    assert_has(preset, PUBLISHED_SETTINGS[preset])


@pytest.mark.parametrize("method", ["vat", "mean_teacher", "mixmatch"])
@pytest.mark.parametrize("set_name", ["cifar10", "svhn_noextra"])
def test_remixmatch_paper_shares_the_mixmatch_papers_baselines(method, set_name):
    name = f"{method}_{set_name}"
    assert settings(f"remixmatch_paper/{name}") == settings(f"mixmatch_paper/{name}")


@pytest.mark.parametrize("method", FIXMATCH_SCRIPTS)
@pytest.mark.parametrize("set_name", FIXMATCH_NETWORKS)
def test_fixmatch_paper_runs_every_method_as_its_repository_does(method, set_name):
    preset = f"fixmatch_paper/{method}_{set_name}"
    is_own = method.startswith("fixmatch")
    wd = 0.001 if is_own and set_name == "cifar100" else 0.0005
    shared = {**SGD, "wd": wd, "labeled_in_pool": True, **FIXMATCH_NETWORKS[set_name]}
    assert_has(preset, shared | FIXMATCH_SCRIPTS[method])
    assert ("presumed" in comments(preset).lower()) == (not is_own or set_name == "cifar100")


def test_every_ablation_has_an_expected_change():
    assert {name.removeprefix("ablations/") for name in ABLATIONS} == CHANGES.keys()


@pytest.mark.parametrize("name", CHANGES)
def test_ablation_changes_exactly_its_settings(name):
    method, _, what = name.partition("_")
    base = f"{method}_paper/{method}_cifar10" if what == "base" else f"ablations/{method}_base"
    assert changes(settings(base), settings(f"ablations/{name}")) == CHANGES[name]


def test_every_mixmode_has_a_file():
    assert {settings(name).get("mixmode") for name in ABLATIONS} - {None} == set(MIX_MODES)


@pytest.mark.parametrize(
    ("name", "policies", "cutouts"),
    [
        ("fixmatch_base", [False, False, True], [False, False, True]),
        ("fixmatch_no_cutout", [False, False, True], [False, False, False]),
        ("fixmatch_only_cutout", [False, False, False], [False, False, True]),
        ("fixmatch_weak_weak", [False, False, False], [False, False, False]),
        ("fixmatch_strong_weak", [False, True, False], [False, True, False]),
        ("fixmatch_strong_strong", [False, True, True], [False, True, True]),
        ("remixmatch_k", [True, False, True], [False] * 3),
        ("remixmatch_no_weak", [True] * 10, [False] * 10),
        ("remixmatch_no_strong", [False] * 10, [False] * 10),
    ],
)
def test_ablation_treats_labelled_images_and_views_as_the_original(name, policies, cutouts):
    plan = request_for(f"ablations/{name}").config.plan
    treatments = [plan.labeled, *plan.views]
    assert [each.policy is not None for each in treatments] == policies
    assert [each.cutout for each in treatments] == cutouts


def test_another_split_and_label_count_change_nothing_else():
    for preset in PAPER_RUNS:
        values = settings(preset)
        if not values["algorithm"].startswith("supervised"):
            dataset = f"{DatasetName.parse(values['dataset']).set}.5@1000-1"
            assert settings(preset, f"--dataset={dataset}") == values | {"dataset": dataset}


def test_index_lists_every_ablation():
    page = (Path(__file__).parents[2] / "docs" / "papers.md").read_text(encoding="utf-8")
    assert [name for name in CHANGES if f"`{name}`" not in page] == []


@pytest.mark.parametrize(
    ("epoch", "rate"), [(0, 0), (25, 0.2), (499, 0.4), (501, 0.04), (3000, 0.4e-5)]
)
def test_imagenet_s_learning_rate(epoch, rate):
    config = request_for("fixmatch_imagenet").config
    images = config.schedule.batch * (1 + config.algorithm.uratio)
    progress = np.float32(epoch * 128_116 / config.schedule.duration)
    assert float(config.optimizer.rate(progress, images)) == pytest.approx(rate, 1e-3)


# From USB's configs, at 1ef4cbe: config/classic_cv, classic_cv_imb and usb_cv.
USB_CLASSIC = {**SGD, "batch": 64, "uratio": 7, "ema": 0.999, "filters": 32, "wu": 1, "wd": 0.0005}
USB_VIT = {"optimizer": "adam", "wd_mode": "decay", "wd": 0.0005, "lr_schedule": "cosine", "ema": 0}
USB_VIT |= {"batch": 8, "uratio": 1, "backbone_lr": 1, "lr_warmup": 5120 / 204800, "clip_norm": 0}


@pytest.mark.parametrize("method", ["fixmatch", "flexmatch", "freematch", "softmatch", "adamatch"])
@pytest.mark.parametrize(
    ("addition", "updates", "expected"),
    [
        ("cifar100", 2**20, {**USB_CLASSIC, "wd": 0.001}),
        ("stl10", 2**20, {**USB_CLASSIC, "scales": 4}),
        ("vit_cifar100", 204800, {**USB_VIT, "lr": 0.0005, "layer_decay": 0.5}),
        ("vit_stl10", 204800, {**USB_VIT, "lr": 0.0001, "layer_decay": 0.65}),
    ],
)
def test_usb_s_other_sets_follow_any_of_its_methods(method, addition, updates, expected):
    request = request_for(f"usb/{method}_cifar10", f"--preset=usb/{addition}")
    values, expected = request.config.values(), expected | RANDAUGMENT
    assert {name: values[name] for name in expected} == expected
    assert (values["algorithm"], request.config.schedule.updates) == (method, updates)
    assert request.config.set_name in addition and not request.notices + request.dropped


def test_usb_s_long_tail():
    expected = {**USB_CLASSIC, **RANDAUGMENT, "uratio": 2, "confidence": 0.95, "pool_largest": 3000}
    assert_has("usb/fixmatch_cifar10_long_tail", expected)
    assert request_for("usb/fixmatch_cifar10_long_tail").config.schedule.updates == 262144
