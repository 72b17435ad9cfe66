"""The compiled step, exported and run by JAX in a process without TensorFlow."""

import json
import os
import subprocess
import sys

import pytest
from tiny import DIGITS, ROOT, assert_close, final_state, words

import remixmatch_tf as rm

FLAGS = words(**DIGITS, K=2, adepth=1, optimizer="sgd", ema=0.5, train_steps=20, report_kimg=0)


@pytest.fixture(scope="module")
def scripts():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(ROOT / "benchmarks")
        yield __import__("replay_export"), __import__("replay_collect")


@pytest.fixture(scope="module")
def bundle(scripts, tmp_path_factory):
    folder = tmp_path_factory.mktemp("replay") / "bundle"
    scripts[0].main([str(folder), *FLAGS])
    return folder


def replay(bundle, *arguments):
    (bundle.parent / "tensorflow.py").write_text("raise ImportError")
    environment = os.environ | {"PYTHONPATH": str(bundle.parent), "JAX_PLATFORMS": "cpu"}
    command = [sys.executable, ROOT / "benchmarks/replay.py", bundle, *arguments]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.slow
def test_a_replayed_run_agrees_with_tensorflow_and_comes_back_whole(
    scripts, bundle, command, tmp_path
):
    output, run = tmp_path / "output.npz", tmp_path / "replayed"
    replay(bundle, f"--output={output}")
    scripts[1].collect(bundle, output, run)
    command("train", *FLAGS, "--run_dir=native")
    assert_close(final_state(run), final_state("native"), 1e-4)
    logged = json.loads((run / "stats/accuracy.json").read_text())["last01"]
    assert rm.evaluate(run).accuracy == pytest.approx(logged, abs=0.2)

    printed = command("train", *FLAGS, "--train_steps=21", "--extend", f"--run_dir={run}")
    assert "Resuming from update 20" in printed.out
    with pytest.raises(rm.UserError, match="exists"):
        scripts[1].collect(bundle, output, run)


def test_the_programs_hold_only_ops_that_a_gpu_s_back_end_accepts(bundle):
    check = (
        "import sys, pathlib; from jax.extend import mlir\n"
        "for name in sys.argv[1:]:\n"
        "    print(len(mlir.serialize_portable_artifact(pathlib.Path(name).read_text(), '1.10.0')))"
    )
    sizes = subprocess.check_output([sys.executable, "-c", check, *bundle.glob("*.mlir")])
    assert [int(size) > 0 for size in sizes.split()] == [True, True]
