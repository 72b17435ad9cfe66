"""No default erases what tells a user's classes apart, and no setting is silently dropped."""

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image
from tiny import NETWORK, random_data

import remixmatch_tf as rm
from remixmatch_tf.augment.ops import RECOLOURINGS
from remixmatch_tf.augment.views import make_views
from remixmatch_tf.config.defaults import configure
from remixmatch_tf.support.rng import Key

SIDE = 24


def config_of(line, **more):
    flags = rm.read_flags(*line.split()) | more
    del flags["from_flagfiles"]
    algorithm, partner = flags.pop("algorithm"), flags.pop("compared_with", None)
    return configure(algorithm, flags, partner).fitted((SIDE, SIDE, 3))


@pytest.mark.parametrize(
    "line",
    [
        "",
        "--preset=fast_cpu",
        "--preset=fast_gpu --algorithm=supervised",
        "--preset=photos_finetune",
        "--preset=photos --algorithm=fixmatch",
        "--algorithm=comatch",
    ],
)
@pytest.mark.parametrize("source", [{"labeled": "photos"}, {"dataset": ""}])
def test_own_images_are_never_cropped_mirrored_or_recoloured(line, source):
    config = config_of(line, **source)
    assert config.data.framing == "pad"
    for view in (config.plan.labeled, *config.plan.views):
        assert not (view.flip or view.grey)
        assert view.wrap or not view.shift
        assert view.policy is None or view.policy.idle == RECOLOURINGS


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("--dataset=cifar10.1@250-1", ("crop", True, 0.5, False)),
        ("--labeled=x --framing=crop --flip --color_ops --nowrap", ("crop", True, 0.5, False)),
        ("--labeled=x --grey=0.3", ("pad", False, 0.3, True)),
        ("--labeled=x --nocolor_ops --grey=0.3", ("pad", False, 0, True)),
    ],
)
def test_named_sets_and_explicit_flags_keep_their_treatment(line, expected):
    config = config_of(f"--preset=fast_cpu {line}")
    labeled = config.plan.labeled
    assert (config.data.framing, labeled.flip, labeled.grey, labeled.wrap) == expected


def test_a_shift_keeps_a_defect_in_the_very_corner():
    images = np.zeros((200, SIDE, SIDE, 3), np.uint8)
    images[:, 0, 0] = 255
    plan = config_of("--algorithm=supervised --strong=none --labeled=x").plan
    views = make_views(plan, tf.constant(images), None, None, Key.of(0), False)["images"].numpy()
    assert np.all(np.sum(views[..., 0] > 0, (1, 2)) == 1)
    assert len(np.unique(views, axis=0)) > 20


def test_every_reader_keeps_the_edge_of_an_oblong_picture(tmp_path):
    pixels = np.zeros((20, 30, 3), np.uint8)
    pixels[:, :2] = 255
    paths = [tmp_path / "labeled" / name / "0.png" for name in "ab"]
    for path, own in zip(paths, (pixels, pixels[:, ::-1]), strict=True):
        path.parent.mkdir(parents=True)
        Image.fromarray(own).save(path)
    dataset = tf.data.Dataset.from_tensor_slices(([pixels, pixels], [0, 1]))
    for data in (
        rm.load_data(labeled=tmp_path / "labeled", image_size=30, cache_dir=tmp_path / "cache"),
        rm.Data.from_files(paths, [0, 1], image_size=30),
        rm.Data.from_dataset(dataset, image_size=30),
    ):
        assert data.labeled.images[0, 15, 0, 0] == 255


def marked(kind, count, generator):
    """Two classes that differ only in a direction, a colour, or a speck at the left edge."""
    labels = np.arange(count) % 2
    images = generator.integers(20, 60, (count, 16, 16, 3))
    for image, label in zip(images, labels, strict=True):
        row, column = generator.integers(4, 7, 2)
        shape = np.tri(6, dtype=bool)[:, :: -1 if label and kind == "mirror" else 1]
        colour = (60, 200, 60) if label and kind == "colour" else (200, 60, 60)
        image[row : row + 6, column : column + 6][shape] = colour
        if label and kind == "edge":
            image[row : row + 3, 0] = 255
    return images.astype(np.uint8), labels


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["mirror", "colour", "edge"])
def test_such_classes_are_learnt_from_scratch_with_no_flag(kind, tmp_path):
    labeled, pool, test = (marked(kind, n, np.random.default_rng(n)) for n in (16, 40, 100))
    data = rm.Data.from_arrays(*labeled, pool[0], test=test)
    flags = rm.read_flags("--preset=fast_cpu", "--train_steps=200", "--filters=16")
    assert rm.train(data=data, **flags, run_dir=tmp_path, quiet=True).accuracy > 95


@pytest.mark.parametrize("flag", ["--dry_run", "--eval_ckpt=model.npz"])
def test_what_only_the_train_command_does_is_refused_elsewhere(flag, command):
    name = flag.partition("=")[0]
    with pytest.raises(rm.UserError, match=name):
        rm.read_flags("--preset=quickstart", flag)
    assert name in command("preview", "--preset=quickstart", flag, status=2).err


def test_read_flags_tells_of_the_flags_that_it_leaves_out(tmp_path, capsys):
    (tmp_path / "mine.cfg").write_text("--algorithm=graph\n--confidence=0.9\n")
    assert "confidence" not in rm.read_flags(f"--flagfile={tmp_path / 'mine.cfg'}")
    assert "ignores --confidence" in capsys.readouterr().err


@pytest.mark.parametrize(
    "flag",
    [
        {"pool_skew": 10},
        {"label_skew": "100"},
        {"known_classes": "2"},
        {"pool_sample": 5},
        {"image_size": 4},
        {"channels": 1},
        {"labeled_in_pool": True},
        {"stream": True},
        {"test": "folder"},
    ],
    ids=str,
)
def test_a_flag_that_would_load_other_images_is_refused_with_arrays(flag, tmp_path):
    with pytest.raises(rm.UserError, match=f"{min(flag)}=.*`data`"):
        rm.train(data=random_data(), **flag, **NETWORK, train_steps=1, run_dir=tmp_path)


@pytest.mark.parametrize(
    "line", ["--confidence=0.9", "--uratio=3", "--arch=convnet", "--rounds=2", "--teacher=run"]
)
def test_flags_that_rule_the_graph_out_are_refused_with_the_remedy(line, command):
    printed = command("train", "--preset=photos", "--labeled=x", line, status=2)
    assert "--algorithm" in printed.err
    assert "fixmatch" in printed.err
