"""CoMatch, SimMatch, CRMatch, Dash and DeFixMatch, against their programs and at their edges."""

import dataclasses

import keras
import numpy as np
import pytest
import tensorflow as tf
from algorithms.peer import assert_replays, replay
from keras import layers
from tiny import DIGITS, assert_close, make_trainer, random_data, trained

import remixmatch_tf as rm
from remixmatch_tf.algorithms import CoMatch, CRMatch, Dash, DeFixMatch, SimMatch
from remixmatch_tf.algorithms.base import Sizes
from remixmatch_tf.algorithms.common.window import aligned_by_window, initial_window
from remixmatch_tf.config.defaults import configure
from remixmatch_tf.networks.architecture import Architecture
from remixmatch_tf.networks.classifier import Classifier

SHAPE = (8, 8, 3)
RECORDED = {
    "comatch": CoMatch(uratio=2, projection=4),
    "simmatch": SimMatch(uratio=2, projection=4),
    "crmatch": CRMatch(uratio=2),
    "dash": Dash(uratio=2),
    "defixmatch": DeFixMatch(uratio=2),
}


@pytest.mark.parametrize("name", RECORDED)
def test_the_defaults_give_the_recorded_losses_gradients_and_state(name, golden):
    assert_replays(RECORDED[name], golden / "later" / f"{name}.npz", 1e-4)


def replayed_at(name, golden, numbers, length, **changes):
    """Replays a recording's first batches as these updates of a run of another length."""
    recording = dict(np.load(golden / "later" / f"{name}.npz"))
    for position, number in enumerate(numbers):
        recording |= {f"{position}/update": number, f"{position}/updates": length}
    results = replay(dataclasses.replace(RECORDED[name], **changes), recording)
    return [ours for _, (_, ours) in zip(numbers, results, strict=False)]


def test_dash_s_schedule_follows_a_short_run(golden):
    results = replayed_at("dash", golden, [18, 19, 20, 37, 38, 1999], 2000)
    limits = [-np.log(max(each["metrics/thresholds/confidence"], 1e-30)) for each in results]
    first = np.mean([each["metrics/losses/xeu"] for each in results[:2]]) / 1.27
    assert all(np.all(each["mask"]) for each in results[:2])
    np.testing.assert_allclose(limits[2:], [first, first, first / 1.27, 0.05], 1e-4)


@pytest.mark.parametrize(
    ("bank_warmup", "in_use"), [(1 / 1024, [0, 0, 0, 1]), (0.5, [0, 0, 0, 0]), (0, [1, 1, 1, 1])]
)
def test_simmatch_waits_for_one_pass_over_its_nine_labelled_images(bank_warmup, in_use, golden):
    results = replayed_at("simmatch", golden, range(4), 100, bank_warmup=bank_warmup)
    assert [int(each["metrics/losses/instance"] > 0) for each in results] == in_use


def test_simmatch_s_bank_averages_a_repeated_image_and_skips_a_teacher_s():
    algorithm = SimMatch(projection=2, bank_decay=0.5)
    rows = {"vectors": tf.constant([[0.6, 0.8], [-0.6, 0.8], [-1, 0]]), "images": [1, 1, -1]}
    bank = algorithm.update_banks({"vectors": tf.constant([[0, 1], [0.6, -0.8], [1, 0]])}, rows)
    np.testing.assert_allclose(bank["vectors"], [[0, 1], [1, 0], [1, 0]], atol=1e-6)


def test_the_banks_have_the_papers_sizes():
    sizes = Sizes(classes=10, labeled=250, pool=50000, batch=64, labels=np.arange(250) % 10)
    assert CoMatch().initial_banks(sizes)["vectors"].shape == (2560, 64)
    bank = SimMatch().initial_banks(sizes)["vectors"]
    assert bank.shape == (250, 128)
    np.testing.assert_allclose(np.linalg.norm(bank, axis=1), 1)


def test_a_window_copes_with_a_class_that_is_never_guessed_and_can_be_off():
    guesses = tf.constant([[0.9, 0.1, 0], [0.7, 0.3, 0]])
    state = {name: tf.constant(x, tf.float32) for name, x in initial_window(4, 3).items()}
    aligned, _ = aligned_by_window(guesses, state)
    np.testing.assert_allclose(aligned, [[9 / 13, 4 / 13, 0], [7 / 19, 12 / 19, 0]], 1e-6)
    assert aligned_by_window(guesses, initial_window(0, 3))[0] is guesses


@pytest.mark.parametrize("name", ["comatch", "simmatch"])
def test_own_images_get_a_caution_about_equal_classes(name):
    assert "--window=0" in configure(name, {"labeled": "/photos"}).cautions()[0]
    assert configure(name, {"labeled": "/photos", "window": 0}).cautions() == []
    assert configure(name, {}).cautions() == []


def own_model(with_map):
    """A network without BatchNorm, which would see other rows on two replicas."""

    def network(shape, classes):
        images = keras.Input(shape)
        feature_map = layers.Conv2D(6, 4, 4, activation="tanh")(images)
        embedding = layers.GlobalAveragePooling2D()(feature_map)
        ends = {"logits": 8 * layers.Dense(classes)(embedding), "embedding": embedding}
        return keras.Model(images, ends | {"feature_map": feature_map} if with_map else ends)

    return network


@pytest.mark.parametrize("arch", ["quick", "convnet"])
def test_crmatch_reads_the_unpooled_map_of_a_built_in_network(arch):
    build = Architecture(arch=arch, filters=4, scales=1).build
    classifier = Classifier(build, SHAPE, 3, CRMatch().head_plan())
    kernel, _ = classifier.heads.layers["distance"].weights
    assert kernel.shape == {"quick": (8 * 8 * 4, 4), "convnet": (4 * 4 * 8, 8)}[arch]
    assert classifier.model(tf.zeros([1, *SHAPE])).keys() == {"logits", "embedding"}


def test_crmatch_takes_a_user_s_feature_map_or_says_that_it_lacks_one():
    classifier = Classifier(own_model(True), SHAPE, 3, CRMatch().head_plan())
    assert classifier.heads.layers["distance"].weights[0].shape == (2 * 2 * 6, 6)
    with pytest.raises(rm.UserError, match=r"'feature_map'.*w_distance=0"):
        Classifier(own_model(False), SHAPE, 3, CRMatch().head_plan())
    without = Classifier(own_model(False), SHAPE, 3, CRMatch(w_distance=0).head_plan())
    assert list(without.heads.layers) == ["rotation"]


@pytest.mark.slow
def test_crmatch_trains_in_bfloat16_on_oblong_images():
    flags = {"uratio": 1, "confidence": 0, "strong": "none", "precision": "bfloat16"}
    trainer = make_trainer("crmatch", random_data((8, 12, 1)), **flags)
    assert np.isfinite(trained(trainer, 1)["weights"]).all()
    assert trainer.metrics.means()["losses/distance"] > 0


@pytest.mark.slow
def test_a_run_with_a_head_on_the_feature_map_is_exported_from_its_folder(tmp_path):
    flags = {**DIGITS, "uratio": 1, "strong": "none", "train_steps": 2, "compare": False}
    result = rm.train("crmatch", **flags, run_dir=tmp_path / "run", quiet=True)
    rm.export(result.run_dir, tmp_path / "again")
    images = random_data((8, 8, 1)).test.images
    first, again = (rm.load_model(x) for x in (result.run_dir, tmp_path / "again"))
    np.testing.assert_array_equal(first.probabilities(images), again.probabilities(images))


def after_four_updates(algorithm, replicas):
    flags = {"strong": "none", "replicas": replicas, "train_steps": 8}
    trainer = make_trainer(algorithm, network=own_model(False), **flags)

    def halved(tensor):
        return trainer._strategy.experimental_distribute_values_from_function(
            lambda context: tf.split(tensor, 2)[context.replica_id_in_sync_group]
        )

    generator, views = np.random.default_rng(0), algorithm.views()
    for _ in range(4):
        images = tf.unstack(generator.uniform(-1, 1, (5, 8, *SHAPE)).astype("float32"))
        rows = tf.constant(generator.integers(0, 12, 8))
        inputs = {
            "images": images[0],
            "labels": rows % 3,
            "labeled_rows": rows,
            "views": tuple(images[1 : 1 + views.number]),
            "labeled_views": tuple(images[4 : 4 + len(views.labeled)]),
        }
        trainer.update(tf.nest.map_structure(halved, inputs) if replicas == 2 else inputs)
    assert 0.05 < trainer.metrics.means()["monitors/mask"] < 0.95
    state = trainer.state() | trainer.metrics.means()
    # Replicas join a queue's rows in another order, which no loss can see.
    return {name: np.sort(x, 0) if np.ndim(x) == 2 else x for name, x in state.items()}


@pytest.mark.slow
@pytest.mark.parametrize(
    "algorithm",
    [
        CoMatch(uratio=1, confidence=0.6, window=2, bank_batches=1, edge_threshold=0.4),
        SimMatch(uratio=1, confidence=0.6, window=2),
        Dash(uratio=1, limit_start=0.1, limit_drop=4, limit_period=1),
        DeFixMatch(uratio=1, confidence=0.6),
    ],
    ids=lambda algorithm: type(algorithm).__name__,
)
def test_two_replicas_match_one(algorithm):
    assert_close(after_four_updates(algorithm, 2), after_four_updates(algorithm, 1), 1e-4)
