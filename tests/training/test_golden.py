"""Three updates of the original code, reproduced through the trainer. See golden/README.md."""

import dataclasses
import json
import sys

import numpy as np
import pytest
import tensorflow as tf
from tiny import random_data

from remixmatch_tf.config.defaults import configure
from remixmatch_tf.networks.classifier import Classifier
from remixmatch_tf.support.flat import Layout
from remixmatch_tf.training.distributed.devices import claim_devices
from remixmatch_tf.training.feeds.images import ImageFeed
from remixmatch_tf.training.trainer import Trainer

BASELINES = ("mean_teacher", "pi_model", "pseudo_label", "vat", "ict", "mixup")
FILES = {
    **{x: x for x in ("remixmatch", "mixmatch", "fixmatch", "uda", *BASELINES)},
    "fs_baseline": "supervised",
    "fs_mixup": "supervised_mixup",
    "remixmatch_mean_l2": "remixmatch",
    "remixmatch_sgd": "remixmatch",
    "remixmatch_swap": "remixmatch",
    "vat_large_xi": "vat",
}
SCALARS, LOGITS, GRADIENT, WEIGHTS, STATISTICS, VAT_DELTA = 1e-4, 1e-3, 1e-3, 5e-4, 1e-4, 5e-3
TRACKERS = ("p_model", "p_target", "p_data")


class Replay:
    """A trainer in a golden file's starting state, which takes the file's random draws."""

    def __init__(self, path, monkeypatch, xla):
        self.file = dict(np.load(path))
        settings = json.loads(str(self.file["config"]))
        first_update = settings.pop("step0") // settings["batch"]
        prior = settings.pop("p_unlabeled")
        del settings["nclass"], settings["repo"]
        settings["optimizer"] = {"adam": "adam", "nesterov": "sgd"}[settings["optimizer"]]
        settings |= {"p_unlabeled": ",".join(map(str, prior))} if prior else {}
        settings |= {"vat_xi": 0.1} if path.stem == "vat_large_xi" else {}
        settings["replicas"] = 1
        config = configure(FILES[path.stem], {"strong": "none", "xla": xla, **settings})

        names = ("lambda", "perm", "lambda_x", "lambda_u", "noise", "vat_delta")
        self.draws = {
            name: tf.Variable(self._draw(1, name)) for name in names if f"step1/{name}" in self.file
        }
        algorithm = self._instrumented(config.algorithm, path.stem == "vat", monkeypatch)
        self.config = dataclasses.replace(config, algorithm=algorithm)
        shape = (16, 16, 3)
        self.classifier = Classifier(config.architecture.build, shape, 10, algorithm.heads())
        feed = ImageFeed(self.config, random_data(shape, 10), 1)
        self.trainer = Trainer(self.config, feed, self.classifier, claim_devices(config))

        self.names = [name for name in self.file["names"] if "moving_" not in name]
        moving = [name for name in self.file["names"] if "moving_" in name]
        layout = self.classifier.weights
        assert layout.shapes == [self.file[f"init/{name}"].shape for name in self.names]
        state = self.trainer.state() | {
            "updates": np.int64(first_update),
            "weights": layout.pack([self.file[f"init/{name}"] for name in self.names]),
            "ema": self.ours(self.file["init/ema"]),
            "statistics": np.concatenate([self.file[f"init/{name}"] for name in moving]),
        }
        for name in TRACKERS:
            if f"init/{name}" in self.file:
                state[f"algorithm/{name}"] = self.file[f"init/{name}"]
        self.trainer.restore(state)

    def ours(self, flat):
        """From the file's layer order to the trainer's, which has the kernels first."""
        layout = self.classifier.weights
        return layout.pack(Layout(layout.shapes).unpack(flat)).numpy()

    def update(self, number):
        for name, variable in self.draws.items():
            variable.assign(self._draw(number, name))
        inputs = {"labels": tf.constant(self.file[f"step{number}/label"]), "views": ()}
        inputs["images"] = scaled(self.file[f"step{number}/x"])
        if (pool := self.file.get(f"step{number}/u")) is not None:
            inputs["views"] = tuple(
                map(scaled, pool.swapaxes(0, 1) if pool.ndim == 5 else pool[None])
            )
        self.trainer.metrics.reset()
        self.trainer.update(inputs)
        return self.trainer.metrics.means()

    def _draw(self, number, name):
        return self.file[f"step{number}/{name}"].astype("int64" if name == "perm" else "float32")

    def _instrumented(self, algorithm, supplies_delta, monkeypatch):
        """The same algorithm, which also reports the tensors that enter its loss terms."""
        draws, kind, seen = self.draws, type(algorithm), []

        def watched(function):
            def call(*tensors):
                seen.extend(tensors)
                return function(*tensors)

            return call

        module = sys.modules[kind.__module__]
        for name in ("cross_entropy", "squared_error", "entropy", "kl_divergence"):
            if hasattr(module, name):
                monkeypatch.setattr(module, name, watched(getattr(module, name)))

        class Instrumented(kind):
            def draw(self, key, batch):
                return {name: draws[name.removesuffix("0")] for name in super().draw(key, batch)}

            def perturbation(self, *arguments):
                seen.append(super().perturbation(*arguments))
                return draws["vat_delta"] if supplies_delta else seen[-1]

            def loss(self, net, batch, context):
                seen.clear()
                context = context._replace(draws={k: v.value() for k, v in context.draws.items()})
                loss = super().loss(net, batch, context)
                seen.extend(tensor for tensor in (loss.guess, loss.mask) if tensor is not None)
                extra = {f"seen/{i}/{{}}": tensor for i, tensor in enumerate(seen)}
                return dataclasses.replace(loss, metrics={**loss.metrics, **extra})

        return Instrumented(**algorithm.values())


def scaled(pixels):
    return tf.constant(pixels * np.float32(2 / 255) - 1)


def seen_tensors(metrics):
    tensors = {}
    for tag, value in metrics.items():
        if tag.startswith("seen/"):
            tensors.setdefault(tag.split("/")[1], []).append(value)
    return [np.array(values) for values in tensors.values()]


def check_outputs(name, replay, number, metrics):
    tensors = seen_tensors(metrics)
    prefix = f"step{number}/"
    outputs = {k.removeprefix(prefix): v for k, v in replay.file.items() if k.startswith(prefix)}
    assert metrics["losses/total"] == pytest.approx(outputs["total_loss"], SCALARS, SCALARS)
    for tag, expected in outputs.items():
        if "/" in tag:
            assert metrics[tag] == pytest.approx(expected, SCALARS, SCALARS), tag
        elif tag.startswith(("logits", "mixed", "guess", "p_weak", "mask", "vat_delta")):
            if (name, tag) in {("vat", "vat_delta"), ("fixmatch", "logits_weak")}:
                continue  # all rounding, and covered by p_weak
            # Of ReMixMatch's guesses the first view's is reported; all are in mixed_labels_u.
            expected = expected[:8] if tag == "guess" else expected
            errors = [abs(t - expected.ravel()).max() for t in tensors if t.size == expected.size]
            assert min(errors) < (VAT_DELTA if tag == "vat_delta" else LOGITS), tag


def check_state(replay, number):
    state, file, layout = replay.trainer.state(), replay.file, replay.classifier.weights
    # BatchNorm makes the gradient of a convolution's bias zero, and Adam amplifies its rounding.
    is_adam = replay.config.optimizer.optimizer == "adam"
    noisy = [is_adam and name.startswith("conv") and "bias" in name for name in replay.names]
    kept = layout.pack([np.full(s, not n) for s, n in zip(layout.shapes, noisy, strict=True)]) > 0
    for name in ("weights", "ema"):
        expected = replay.ours(file[f"after{number}/{name}"])
        np.testing.assert_allclose(state[name][kept], expected[kept], 0, WEIGHTS, err_msg=name)
    np.testing.assert_allclose(state["statistics"], file[f"after{number}/bn"], 0, STATISTICS)
    for name in TRACKERS:
        if (expected := file.get(f"after{number}/{name}")) is not None:
            np.testing.assert_allclose(state[f"algorithm/{name}"], expected, 0, STATISTICS)


def test_every_golden_training_file_is_listed(golden):
    training = {path.stem for path in golden.glob("*.npz") if "config" in np.load(path)}
    assert training == set(FILES)
    assert len(training) == 16


# Compiled, BatchNorm has another form, and the MixUp methods' passes run as one.
COMPILED = [(name, True) for name in ("fixmatch", "mixmatch", "remixmatch", "remixmatch_swap")]
ON_A_GPU = [*COMPILED, ("fixmatch", False), ("remixmatch", False)]
CASES = [
    pytest.param(*case, marks=[pytest.mark.gpu] if case in ON_A_GPU else [])
    for case in [(name, False) for name in FILES] + COMPILED
]


@pytest.mark.parametrize(("name", "xla"), CASES)
def test_matches_the_original(name, xla, golden, monkeypatch):
    replay = Replay(golden / f"{name}.npz", monkeypatch, xla)
    file, optimizer = replay.file, replay.config.optimizer

    check_outputs(name, replay, 1, replay.update(1))
    check_state(replay, 1)
    # Both optimisers start from zero, so their first momentum is a multiple of the gradient.
    share = 1 - optimizer.beta1 if optimizer.optimizer == "adam" else 1
    gradient = replay.trainer.state()["optimizer/momentum"] / share
    np.testing.assert_allclose(gradient, replay.ours(file["step1/grad"]), 0, GRADIENT)

    for number in (2, 3):
        check_outputs(name, replay, number, replay.update(number))
    check_state(replay, 3)
    assert replay.trainer.state()["updates"] * 8 == file["after3/step"]

    for weights, output in (("ema", "probs_ema"), ("weights", "probs_raw")):
        state = replay.trainer.state()
        state |= {"ema": replay.ours(file[f"after3/{weights}"]), "statistics": file["after3/bn"]}
        probabilities = tf.nn.softmax(replay.classifier.infer(state, file["step3/x"])["logits"])
        np.testing.assert_allclose(probabilities, file[f"after3/{output}"], 0, LOGITS)
