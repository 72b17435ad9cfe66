"""What an algorithm may ask for: passes, heads, views, rows and banks."""

import dataclasses
import json

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers
from tiny import NETWORK, assert_close, assert_identical, make_trainer, random_data, trained

import remixmatch_tf as rm
from remixmatch_tf.algorithms.base import Algorithm, Batch, Loss, Views
from remixmatch_tf.augment.plan import Treatment
from remixmatch_tf.config.defaults import configure
from remixmatch_tf.datasets.arrays import Data, Part
from remixmatch_tf.losses import cross_entropy
from remixmatch_tf.networks.architecture import Architecture
from remixmatch_tf.networks.classifier import Classifier
from remixmatch_tf.networks.modes import Mode
from remixmatch_tf.runs.teacher_labels import TeacherLabels
from remixmatch_tf.support.rng import Key
from remixmatch_tf.training.feeds.features import FeatureFeed, Features, pool_treatments
from remixmatch_tf.training.feeds.images import ImageFeed
from remixmatch_tf.training.feeds.taught import TaughtFeed
from remixmatch_tf.training.passes import Passes

SHAPE = (8, 8, 3)
IMAGES = Key.of(0).normal([6, *SHAPE])


def mlp(width, classes):
    hidden = [layers.Dense(width, "gelu"), layers.BatchNormalization(), layers.Dropout(0.2)]
    return keras.Sequential([*hidden, layers.Dense(classes)])


class Doubling(layers.Dense):
    def call(self, inputs):
        return 2 * super().call(inputs)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Banked(Algorithm):
    """It trains a head, and notes what it has seen of each image."""

    def views(self):
        return Views(1, 2)

    def heads(self):
        return {"mlp": mlp}

    def initial_banks(self, sizes):
        return {"seen": np.zeros(sizes.pool), "wrong": np.zeros(()), "labels": sizes.labels}

    def update_banks(self, state, rows):
        ones = tf.ones(rows["pool"].shape[0])
        seen = tf.math.unsorted_segment_sum(ones, rows["pool"], state["seen"].shape[0])
        errors = tf.gather(state["labels"], rows["labeled"]) - rows["classes"]
        return {"seen": state["seen"] + seen, "wrong": state["wrong"] + tf.norm(errors)}

    def loss(self, net, batch, context):
        outputs = net.outputs(batch.images, update_statistics=True)
        total = tf.reduce_mean(cross_entropy(batch.labels, outputs.heads["mlp"]))
        classes = tf.cast(tf.argmax(batch.labels, 1), tf.float32)
        rows = {"pool": batch.pool_rows, "labeled": batch.labeled_rows, "classes": classes}
        return Loss(total, rows=rows)


def variant(**members):
    """`Banked` with some methods replaced. A value that isn't a function is what one returns."""
    methods = {k: v if callable(v) else lambda *_, v=v: v for k, v in members.items()}
    return type("Variant", (Banked,), methods)()


def classifier(algorithm, seed=0):
    return Classifier(Architecture(**NETWORK).build, SHAPE, 3, algorithm.head_plan(), seed)


def test_batches_and_views_unpack_as_tuples_of_their_positional_fields():
    batch = Batch(1, 2, (3,), pool_rows=4)
    images, labels, views = batch._replace(images=0)
    assert (images, labels, views, batch[2], len(batch)) == (0, 2, (3,), (3,), 3)
    assert batch._replace(images=0).pool_rows == 4
    assert tuple(Views(2, 7, labeled=("strong",))) == (2, 7)


def test_one_pass_gives_what_separate_passes_give_live_or_averaged():
    network = classifier(variant(heads={"mlp": mlp, "plain": 5}))
    state = network.initial_state()
    state = tf.nest.map_structure(tf.constant, state | {"ema": 2 * state["weights"]})

    def net(**changes):
        return Passes(network, state | changes, Key.of(0), Mode())

    outputs = net().outputs(IMAGES)
    assert outputs.embedding.shape == (6, 4)
    np.testing.assert_array_equal(outputs.logits, net()(IMAGES))
    for name in ("mlp", "plain"):
        np.testing.assert_array_equal(outputs.heads[name], net()(IMAGES, head=name))

    with tf.GradientTape() as tape:
        tape.watch(state["ema"])
        averaged = net().outputs(IMAGES, averaged=True)
    assert tape.gradient(averaged.heads["mlp"], state["ema"]) is None
    np.testing.assert_array_equal(averaged.logits, net().teacher(IMAGES))
    expected = net(weights=state["ema"])(IMAGES, head="mlp")
    np.testing.assert_array_equal(averaged.heads["mlp"], expected)

    marked = net()
    marked(IMAGES, update_statistics=True)
    assert np.all(network.statistics.pack(marked.statistics) != state["statistics"])


def test_a_user_s_model_gives_its_embedding_without_any_head():
    model = keras.Sequential([layers.Flatten(), layers.Dense(7), layers.Dense(3)])
    network = Classifier(model, SHAPE, 3, {})
    net = Passes(network, network.initial_state(), Key.of(0), Mode())
    assert net.outputs(IMAGES).embedding.shape == (6, 7)


def test_a_head_may_be_a_layer_and_the_seed_decides_its_weights():
    algorithm = variant(heads=lambda _: {"mlp": mlp(4, 3)})
    first, again, other = (classifier(algorithm, s).initial_state()["weights"] for s in (0, 0, 1))
    np.testing.assert_array_equal(first, again)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize("replicas", [1, 2])
@pytest.mark.slow
def test_a_bank_gets_every_replica_s_rows_and_resumes(replicas):
    trainer = make_trainer(Banked(), replicas=replicas, sync_bn=True)
    halfway, end = trained(trainer, 1), trained(trainer, 2)
    assert np.bincount(end["algorithm/seen"].astype(int)).tolist() == [2, 48]
    assert end["algorithm/wrong"] == 0
    trainer.restore(halfway)
    assert_identical(trained(trainer, 2), end)


@pytest.mark.slow
@pytest.mark.parametrize("replicas", [1, 2])
def test_heads_and_banks_compile(replicas):
    def heads(_):  # without dropout, whose draws XLA changes
        return {"mlp": keras.Sequential([layers.BatchNormalization(), layers.Dense(3)])}

    flags = {"optimizer": "sgd", "replicas": replicas}
    compiled = make_trainer(variant(heads=heads), augment_in="step", xla=True, **flags)
    plain = make_trainer(variant(heads=heads), **flags)
    assert_close(trained(compiled, 2), trained(plain, 2), 1e-4)


def test_a_head_with_dropout_compiles_without_an_int32_variable():
    trainer = make_trainer(Banked(), augment_in="step")
    assert "HloModule" in trainer.step_function.experimental_get_compiler_ir(None)()
    captured = trainer.step_function.get_concrete_function(None).variables
    assert tf.int32 not in {variable.dtype for variable in captured}


def train(algorithm, folder, **flags):
    flags = {"train_steps": 3, "batch": 8, "ema": 0.5, "run_dir": folder, **NETWORK, **flags}
    return rm.train(algorithm, data=random_data(), folds=0, quiet=True, **flags)


@pytest.mark.slow
def test_the_served_head_is_scored_returned_and_exported_from_the_folder_alone(tmp_path):
    heads = {"first": lambda *_: Doubling(2), "mlp": mlp, "last": mlp}
    flags = {"train_steps": 150, "lr": 0.02, "bn_momentum": 0.5}
    result = train(variant(heads=heads, served_head="mlp"), tmp_path / "run", **flags)
    test = random_data().test
    logits = result.model(test.images / 127.5 - 1)["logits"]
    assert result.accuracy == pytest.approx(100 * np.mean(np.argmax(logits, 1) == test.labels))
    assert result.accuracy > 90

    rm.export(result.run_dir, tmp_path / "again")
    own, again = (rm.load_model(path) for path in (result.export_dir, tmp_path / "again"))
    np.testing.assert_array_equal(own.probabilities(test.images), again.probabilities(test.images))
    np.testing.assert_array_equal(again.class_ids(test.images), np.argmax(logits, 1))


def rebuilt(description):
    stored = json.loads(json.dumps(description))
    return Classifier(Architecture(**NETWORK).build, SHAPE, 3, stored)


def every_layer(width, classes):
    hidden = [layers.ReLU(6), layers.LeakyReLU(0.1), layers.Activation("tanh")]
    hidden += [layers.LayerNormalization(), layers.UnitNormalization(), layers.Rescaling(3.0)]
    frozen = layers.Dense(width, use_bias=False, trainable=False)
    return keras.Sequential([frozen, *hidden, mlp(width, classes)])


@pytest.mark.parametrize("head", [3, every_layer])
def test_a_description_rebuilds_the_served_head_and_skips_the_others(head):
    heads = {"own": lambda *_: Doubling(2), "mlp": mlp, "served": head, "rotation": 4}
    network = classifier(variant(heads=heads, served_head="served"))
    assert network.describe_heads()["rotation"] == 4
    state = network.inference_state()
    served = network.infer(state, IMAGES)["logits"]
    again = rebuilt(network.describe_heads())
    np.testing.assert_array_equal(again.infer(state, IMAGES)["logits"], served)
    np.testing.assert_array_equal(again.adopt(state)(IMAGES)["logits"], served)
    assert not np.allclose(network.model(IMAGES)["logits"], served)


@pytest.mark.parametrize("head", [lambda *_: Doubling(3), lambda *_: layers.Dense(3, lambda x: -x)])
def test_a_served_head_with_its_own_code_is_not_rebuilt(head):
    network = classifier(variant(heads={"own": head}, served_head="own"))
    with pytest.raises(rm.UserError, match="only its Python program"):
        rebuilt(network.describe_heads())


@pytest.mark.parametrize(
    "change", [{"kind": "Lambda"}, {"units": 4}, {"activation": {"class_name": "function"}}]
)
def test_a_damaged_description_is_refused(change):
    description = classifier(variant(heads={"own": 3}, served_head="own")).describe_heads()
    description["own"]["layers"][0].update(change)
    with pytest.raises(rm.UserError, match="damaged"):
        rebuilt(description)


def losing(result):
    return {"loss": lambda _, net, batch, context: result(net, batch, context.state)}


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"heads": {"mlp": lambda *_: layers.Conv2D(2, 3)}}, r"embedding, of shape \(batch, 4\)"),
        ({"heads": {"mlp": lambda classes: layers.Dense(classes)}}, "embedding_width, class_count"),
        ({"heads": {"mlp": "wide"}}, "Give a positive width"),
        ({"served_head": "other"}, r"heads\(\) has \['mlp'\]"),
        ({"heads": {"mlp": 5}, "served_head": "mlp"}, r"shape \(batch, 3\)"),
        ({"heads": {"a": lambda *_: layers.Dense(3, "softmax")}, "served_head": "a"}, "softmax"),
        ({"heads": {"other": 3}}, r"'mlp'.*\['other'\]"),
        (losing(lambda net, batch, _: net(batch.images, head="z")), r"'z'.*heads\(\)"),
        (losing(lambda net, batch, _: net(batch.images)), r"rm\.Loss"),
        (losing(lambda net, batch, state: state["queue"]), "reads 'queue'"),
        (losing(lambda *_: Loss(tf.ones([]), state={"queue": 1.0})), "sets 'queue'"),
        (losing(lambda *_: Loss(tf.ones([]), state={"seen": 1.0})), r"began as \(50,\)"),
        (losing(lambda *_: Loss(tf.ones([]), rows={"one": tf.ones([])})), "first axis"),
        ({"update_banks": {"queue": 1.0}}, "sets 'queue'"),
        ({"update_banks": {"seen": [1.0]}}, "keep its shape"),
        ({"update_banks": None}, "Give a dict"),
        ({"update_banks": Algorithm.update_banks}, "Define update_banks"),
        ({"initial_state": {"seen": 0}}, "both have 'seen'"),
        ({"views": lambda _: Views(2, strengths=("weak",))}, "one strength for each"),
        ({"views": lambda _: Views(1, labeled="strong")}, "Give a tuple"),
    ],
)
def test_mistakes_are_explained(members, message):
    with pytest.raises(rm.UserError, match=message):
        make_trainer(variant(**members)).update()


def config_for(views, **flags):
    flags = {"dataset": "", "batch": 8, "flip": False, "shift": 0, "strong_labeled": False, **flags}
    return configure(variant(views=views), {"cutout": True, **flags}).fitted(SHAPE)


def first_inputs(feed):
    return feed.inputs(feed.arrays, *tf.constant([0, 0], tf.int64), static=False)


def is_unchanged(view, images, rows):
    return np.allclose(view, images[rows.numpy()] / 127.5 - 1, atol=1e-6)


def test_views_have_the_strengths_asked_for_and_show_the_rows_named():
    views = Views(4, strengths=("strong", "weak", "weak", "strong"), labeled=("strong", "weak"))
    data = random_data()
    inputs = first_inputs(ImageFeed(config_for(views), data, 1))
    pool = [is_unchanged(x, data.unlabeled.images, inputs["pool_rows"]) for x in inputs["views"]]
    assert pool == [False, True, True, False]
    labeled = (inputs["images"], *inputs["labeled_views"])
    own = [is_unchanged(x, data.labeled.images, inputs["labeled_rows"]) for x in labeled]
    assert own == [True, False, True]


def test_an_image_under_a_teacher_s_label_has_no_labelled_row():
    config = config_for(Views(0, labeled=("strong",)), rounds=2)
    source = ImageFeed(config, random_data(), 1)
    fields = dict.fromkeys(field.name for field in dataclasses.fields(TeacherLabels))
    taught = TeacherLabels(**fields | {"rows": np.arange(9), "labels": np.zeros(9, "int64")})
    inputs = first_inputs(TaughtFeed(config, source, taught, 1))
    rows, count = inputs["labeled_rows"].numpy(), config.self_training.taught(8)
    assert 0 < count < 8
    assert (rows[-count:] == -1).all()
    assert (rows[:-count] >= 0).all()
    assert len(inputs["labeled_views"][0]) == 8


def test_on_cached_features_a_blend_replaces_the_first_weak_view():
    config = config_for(Views(3, strengths=("strong", "weak", "weak")), backbone="any")
    assert config.transfer.is_cached
    assert pool_treatments(config, 2) == [Treatment(cutout=True, wrap=True), Treatment(wrap=True)]

    part = Part(np.zeros((12, 1, 1, 1), "float32"), np.zeros(12, "int32"))
    slots = np.tile(np.arange(3.0)[:, None], (12, 1, 1))  # each holds its own number
    blends = (np.full((12, 1), 9.0),) * 2
    plain = Data(part, part, part, part, ("a", "b"))
    features = Features(plain, slots, slots, np.arange(12), blends, (np.zeros(1), np.ones(1)))
    views = first_inputs(FeatureFeed(config, features, 1))["views"]
    assert [set(np.ravel(view)) for view in views] == [{0, 1}, {9}, {0, 2}]


def test_cached_features_refuse_further_labelled_views():
    with pytest.raises(rm.UserError, match="--backbone_mode=frozen"):
        config_for(Views(1, labeled=("strong",)), backbone="any").check_complete()
