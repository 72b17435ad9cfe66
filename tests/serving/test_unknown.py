"""The score for unknown images, from an algorithm's open-set head to every form of the model."""

import csv
import json
import shutil

import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from keras import layers
from onnxruntime import InferenceSession
from PIL import Image
from tiny import DIGITS, NETWORK, random_data

import remixmatch_tf as rm
from remixmatch_tf.algorithms import IOMatch
from remixmatch_tf.networks.architecture import Architecture
from remixmatch_tf.networks.classifier import Classifier
from remixmatch_tf.networks.modes import Mode
from remixmatch_tf.runs.folder import RunFolder
from remixmatch_tf.serving.export import restore
from remixmatch_tf.support.rng import Key
from remixmatch_tf.training.passes import Passes

SHAPE = (8, 8, 3)
PIXELS = random_data().test.images[:5]


def variant(**members):
    """IOMatch with methods that return these values."""
    return type("Variant", (IOMatch,), {k: lambda _, v=v: v for k, v in members.items()})()


def classifier(plan):
    return Classifier(Architecture(**NETWORK).build, SHAPE, 3, plan)


def described(network):
    return json.loads(json.dumps(network.describe_heads()))


def heads_in_training(network, state):
    """What a loss would get from the averaged weights."""
    state = tf.nest.map_structure(tf.constant, {"weights": state["ema"], **state})
    net = Passes(network, state, Key.of(0), Mode())
    return net.outputs(tf.constant(PIXELS / 127.5 - 1, tf.float32), averaged=True, training=False)


def test_the_score_is_the_head_s_last_probability_and_needs_only_the_description():
    network = classifier(IOMatch().head_plan())
    state = network.inference_state()
    trained = heads_in_training(network, state)
    for each in (network, classifier(described(network))):
        served = each.infer(state, tf.constant(PIXELS))
        expected = tf.nn.softmax(trained.heads["open"])[:, 3]
        np.testing.assert_allclose(served["unknown"], expected, atol=1e-6)
        np.testing.assert_allclose(served["logits"], trained.logits, atol=1e-6)


def test_a_served_head_may_read_another_and_gives_no_score():
    heads, inputs = {"wide": 7, "own": 3, "spare": 2}, {"own": "wide", "spare": "wide"}
    algorithm = variant(heads=heads, head_inputs=inputs, served_head="own", open_set_head=None)
    network = classifier(algorithm.head_plan())
    state = network.inference_state()
    expected = heads_in_training(network, state).heads["own"]
    again = classifier(described(network))
    served = again.infer(state, tf.constant(PIXELS))
    assert "unknown" not in served
    np.testing.assert_allclose(served["logits"], expected, atol=1e-6)
    np.testing.assert_allclose(
        again.adopt(state)(PIXELS / 127.5 - 1)["logits"], expected, atol=1e-6
    )


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"open_set_head": "other"}, r"open_set_head\(\) names 'other'"),
        ({"head_inputs": {"other": "open"}}, r"head_inputs\(\) names 'other'"),
        ({"head_inputs": {"projection": "open"}}, "comes before"),
        ({"open_set_head": "one_against_all"}, r"\(batch, 4\).*Dense\(class_count \+ 1\)"),
        ({"heads": {"open": lambda *_: layers.Dense(4, "softmax")}, "head_inputs": {}}, "softmax"),
    ],
)
def test_mistakes_are_explained(members, message):
    with pytest.raises(rm.UserError, match=message):
        classifier(variant(**members).head_plan())


@pytest.mark.parametrize("source", ["missing", "one_against_all", ["projection"]])
def test_a_damaged_input_is_refused(source):
    description = described(classifier(IOMatch().head_plan()))
    description["open"]["input"] = source
    with pytest.raises(rm.UserError, match="damaged"):
        classifier(description)


def test_a_model_without_the_score_says_so(wary_predictor):
    assert not wary_predictor.has_unknown
    assert wary_predictor.outputs(PIXELS).keys() == {"probabilities", "familiarity", "accepted"}
    with pytest.raises(rm.UserError, match="--algorithm=iomatch"):
        wary_predictor.unknown(PIXELS)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("iomatch") / "run"
    flags = {"train_steps": 8, "batch": 8, "uratio": 1, "ema": 0.5, "bn_momentum": 0.5, **NETWORK}
    rm.train("iomatch", data=random_data(), run_dir=folder, strong="none", quiet=True, **flags)
    return folder


@pytest.fixture(scope="module")
def expected(run):
    network, checkpoint = restore(RunFolder(run))
    scores = network.infer(checkpoint.state, tf.constant(PIXELS))["unknown"].numpy()
    assert np.ptp(scores) > 1e-3
    return scores


@pytest.mark.slow
def test_it_reaches_python_both_signatures_and_the_last_column(run, expected, tmp_path, command):
    model = rm.load_model(run / "export/1")
    np.testing.assert_allclose(model.unknown(PIXELS), expected, atol=1e-6)
    serve = tf.saved_model.load(str(run / "export/1")).signatures["serving_default"]
    files = tf.stack([tf.io.encode_png(image) for image in PIXELS])
    np.testing.assert_allclose(serve(image_bytes=files)["unknown"], expected, atol=1e-6)
    assert serve(image_bytes=files[:0])["unknown"].shape == (0,)

    (tmp_path / "images").mkdir()
    for number, image in enumerate(PIXELS):
        Image.fromarray(image).save(tmp_path / f"images/{number}.png")
    stopped = shutil.copytree(run, tmp_path / "stopped", ignore=shutil.ignore_patterns("export"))
    printed = command("predict", f"--model={stopped}", "--images=images").out
    header, *rows = csv.reader(printed.splitlines())
    assert header == ["path", "label", "confidence", "familiarity", "unknown", "guess"]
    np.testing.assert_allclose([float(row[-2]) for row in rows], expected, atol=2e-6)


@pytest.mark.slow
def test_it_has_its_place_among_the_outputs_of_onnx_and_litert(run, expected, tmp_path):
    for format in ("onnx", "litert"):
        rm.export(run, tmp_path, format=format)
    session = InferenceSession(tmp_path / "model.onnx")
    order = ["probabilities", "familiarity", "unknown", "accepted"]
    assert [output.name for output in session.get_outputs()] == order
    np.testing.assert_allclose(session.run(None, {"pixels": PIXELS})[2], expected, atol=1e-5)

    interpreter = Interpreter(str(tmp_path / "model.tflite"))
    runner = interpreter.get_signature_runner()
    np.testing.assert_allclose(runner(pixels=PIXELS)["unknown"], expected, atol=1e-5)
    by_name = [runner.get_output_details()[name]["index"] for name in order]
    assert [output["index"] for output in interpreter.get_output_details()] == by_name


@pytest.mark.slow
def test_a_run_and_evaluate_take_their_auroc_from_it(tmp_path):
    flags = DIGITS | {"dataset": "mnist5k.1@24-10", "known_classes": "2-7", "strong": "none"}
    result = rm.train("iomatch", **flags, train_steps=5, train_dir=tmp_path, quiet=True)
    test = rm.load_data(flags["dataset"], known_classes="2-7", image_size=8).test
    scores = rm.load_model(result.export_dir).unknown(test.images)
    known, unknown = scores[test.labels >= 0], scores[test.labels < 0]
    auroc = 100 * np.mean(np.sign(unknown[:, None] - known) + 1) / 2
    assert [result.auroc, rm.evaluate(result.run_dir).auroc] == pytest.approx([auroc] * 2, abs=0.05)
