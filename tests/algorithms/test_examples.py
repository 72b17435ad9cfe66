"""The methods in examples/methods. See tests/golden/examples/README.md."""

import ast

import pytest
from algorithms.peer import assert_replays
from tiny import DIGITS, ROOT, assert_close, make_trainer, trained, words

from remixmatch_tf.config.defaults import algorithm_named

FOLDER = ROOT / "examples/methods"
SHARED = {"uratio": 2, "wu": 1.5, "confidence": 0.8}
METHODS = {
    "ReFixMatch": SHARED,
    "Adsh": {**SHARED, "period": 4},
    "DASO": {**SHARED, "queue": 3, "period": 2, "plain_updates": 3},
}


def source(name):
    return f"{FOLDER / name.lower()}.py:{name}"


@pytest.mark.parametrize("name", METHODS)
def test_it_computes_what_usb_does(name, golden):
    method = algorithm_named(source(name))(**METHODS[name])
    assert_replays(method, golden / "examples" / f"{name.lower()}.npz", tolerance=1e-4)


@pytest.mark.parametrize("name", METHODS)
def test_it_imports_only_public_modules(name):
    nodes = ast.walk(ast.parse((FOLDER / f"{name.lower()}.py").read_text(encoding="utf-8")))
    modules = {x.module for x in nodes if isinstance(x, ast.ImportFrom)} - {"typing"}
    assert modules <= {"remixmatch_tf.algorithms", "remixmatch_tf.losses"}


@pytest.mark.slow
@pytest.mark.parametrize("name", ["Adsh", "DASO"])
def test_its_banks_survive_compiling_and_replicas(name):
    flags = {**METHODS[name], "strong": "none", "replicas": 2}
    plain, compiled = (
        trained(make_trainer(source(name), xla=x, **flags), 5) for x in (False, True)
    )
    assert_close(plain, compiled, 1e-3)
    assert any(plain[entry].any() for entry in plain if entry.endswith(("queues", "guesses")))


@pytest.mark.slow
def test_one_trains_from_the_command_line_on_usb_s_long_tail(command):
    small = DIGITS | {"dataset": "mnist5k.1@60-1", "label_skew": 5, "pool_largest": 300}
    flags = words(**small, algorithm=source("DASO"), plain_updates=5, train_steps=10)
    said = command("train", "--preset=usb/fixmatch_cifar10_long_tail", *flags)
    assert "mean recall" in said.out
    assert "DASO" in command("summarize", "experiments").out
