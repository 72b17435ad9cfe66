"""The compiled step, exported and run by JAX in a process without TensorFlow."""

import json
import os
import re
import subprocess
import sys
import time

import numpy as np
import pytest
from PIL import Image
from tiny import DIGITS, NETWORK, ROOT, assert_close, assert_identical, final_state, words

import remixmatch_tf as rm

FLAGS = words(**DIGITS, K=2, adepth=1, optimizer="sgd", ema=0.5, train_steps=20, report_kimg=0)


@pytest.fixture(scope="module")
def scripts():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(ROOT / "benchmarks/replay")
        yield __import__("replay_export"), __import__("replay_collect")


@pytest.fixture(scope="module")
def bundle(scripts, tmp_path_factory):
    folder = tmp_path_factory.mktemp("replay") / "bundle"
    scripts[0].main([str(folder), *FLAGS])
    return folder


def replay(bundle, *arguments):
    (bundle.parent / "tensorflow.py").write_text("raise ImportError")
    environment = os.environ | {"PYTHONPATH": str(bundle.parent), "JAX_PLATFORMS": "cpu"}
    command = [sys.executable, ROOT / "benchmarks/replay/replay.py", bundle, *arguments]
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


@pytest.mark.slow
def test_the_programs_hold_only_ops_that_a_gpu_s_back_end_accepts(bundle):
    check = (
        "import sys, pathlib; from jax.extend import mlir\n"
        "for name in sys.argv[1:]:\n"
        "    print(len(mlir.serialize_portable_artifact(pathlib.Path(name).read_text(), '1.10.0')))"
    )
    sizes = subprocess.check_output([sys.executable, "-c", check, *bundle.glob("*.mlir")])
    assert [int(size) > 0 for size in sizes.split()] == [True, True]


@pytest.fixture
def benchmark(monkeypatch):
    """Imports a script of the benchmarks folder."""
    monkeypatch.syspath_prepend(ROOT / "benchmarks/replay")
    return __import__


def write_jpegs(folder, count, side=8):
    folder.mkdir(parents=True)
    noise = np.random.default_rng([*folder.name.encode(), count])
    paths = [folder / f"{number}.jpg" for number in range(count)]
    for path in paths:
        Image.fromarray(noise.integers(0, 256, (side, side, 3), np.uint8)).save(path)
    return paths


def test_an_archive_restores_every_array_and_stores_repeats_once(benchmark, tmp_path, monkeypatch):
    archives, paths = benchmark("replay_archive"), write_jpegs(tmp_path / "jpegs", 20, side=64)
    photos = np.stack([np.asarray(Image.open(path)) for path in paths])
    weights = np.random.default_rng(0).bytes(300_000)
    bundles = {
        "first": {"weights": np.frombuffer(weights, np.int32), "pool": photos, "none": photos[:0]},
        "second": {"ema": np.frombuffer(weights[4:], np.int32), "test": photos[[3, 3, 1]]},
        "third": {"not_from_files": photos[:2] // 128},
    }
    for name, arrays in bundles.items():
        (tmp_path / "packed" / name).mkdir(parents=True)
        np.savez_compressed(tmp_path / "packed" / name / "arrays.npz", **arrays)
    archive = tmp_path / "bundles.tar.xz"
    archives.pack(tmp_path / "packed", {"batch": 2}, paths, archive)
    assert archive.stat().st_size < 1.05 * (len(weights) + sum(x.stat().st_size for x in paths))

    assert archives.unpack(archive, tmp_path / "unpacked") == {"batch": 2}
    for name, arrays in bundles.items():
        assert_identical(dict(np.load(tmp_path / "unpacked" / name / "arrays.npz")), arrays)

    decode = archives._decode
    monkeypatch.setattr(archives, "_decode", lambda content: decode(content) ^ 1)
    with pytest.raises(SystemExit, match="other pixels"):
        archives.unpack(archive, tmp_path / "elsewhere")


def test_the_bundles_are_in_bfloat16_whatever_suits_this_machine(benchmark, tmp_path, monkeypatch):
    prepare, precisions = benchmark("replay_prepare"), []

    def note(config, *_):
        precisions.append(config.run.precision)

    monkeypatch.setattr("remixmatch_tf.config.defaults.suited_precision", lambda: "float32")
    monkeypatch.setattr(prepare, "export_bundle", note)
    monkeypatch.setattr(prepare, "export_features", lambda *_: None)
    monkeypatch.setattr(benchmark("tf_step"), "export_bundle", note)
    flags = words(dataset=DIGITS["dataset"], archive=tmp_path / "bundles.tar.xz")
    prepare.main([str(tmp_path), *flags, f"--cache_dir={tmp_path}"])
    assert precisions == ["bfloat16"] * 6


def test_the_speed_table_goes_on_after_a_failure_and_stops_at_its_deadline(benchmark, capsys):
    speed = benchmark("speed")

    def taking(seconds):
        result = {"device": "CPU", "seconds": [seconds], "compile_seconds": 0, "peak_bytes": 1e9}
        return ["echo", json.dumps(result)]

    case, problems = speed.Case("fixmatch", "float32", 64), []
    contenders = {"broken": ["false"], "ours": taking(0.25), speed.PEER: taking(1)}
    rows = list(speed.table({case: contenders}, 2, problems))[2:]
    assert rows[0] == "| fixmatch, float32, CPU | ours | 250.0 ms | 0% | 4.00× | 0 s | 1.00 GB |"
    assert rows[2] == "| fixmatch, float32 | broken | failed | | | | |"
    assert "false failed" in capsys.readouterr().err

    contenders = {"endless": ["sleep", "600"], "late": taking(1)}
    list(speed.table({case: contenders}, 1, problems, time.monotonic() + 0.1))
    assert problems == ["failed", "out of time", "out of time"]


@pytest.mark.slow
def test_the_speed_table_exports_its_bundles_and_replays_them(
    benchmark, tmp_path, monkeypatch, capsys
):
    speed = benchmark("speed")
    small = words(**NETWORK, algorithm="fixmatch", uratio=1, strong="none")
    monkeypatch.setitem(speed.PAPER_FLAGS, "fixmatch", small)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    for mode in ("export", "replay"):
        flags = words(algorithms="fixmatch", batch=2, **{mode: tmp_path})
        monkeypatch.setattr(sys, "argv", ["speed.py", "--alone", *flags])
        speed.main()
    timed = re.findall(r"cpu \| (replayed XLA.*?) \| [\d.,]+ ms", capsys.readouterr().out)
    assert timed == ["replayed XLA", "replayed XLA, no augmentation"]


@pytest.mark.slow
def test_the_feature_pass_is_replayed_in_both_precisions(benchmark, tmp_path, monkeypatch):
    features, speed = benchmark("tf_features"), benchmark("speed")
    small = {"num_layers": 1, "hidden_dim": 16, "num_heads": 2, "intermediate_dim": 16}
    monkeypatch.setattr(features, "SIZES", small)
    case, problems = speed.Case(speed.FEATURES, "bfloat16", 2), []
    features.export_features(case.bundle(tmp_path, True), case.batch)
    rows = "\n".join(speed.table({case: case.replays(tmp_path, {})}, 1, problems))
    assert re.findall(r"replayed XLA, (\w+) \| [\d.,]+ ms", rows) == ["float32", "bfloat16"]


@pytest.mark.slow
def test_the_gpu_checks_say_that_they_skip_without_a_gpu():
    hidden = os.environ | {"CUDA_VISIBLE_DEVICES": "-1"}
    told = subprocess.check_output([sys.executable, ROOT / "tests/gpu/run.py"], env=hidden)
    assert b"no GPU" in told


@pytest.mark.slow
def test_one_command_prepares_the_replay_and_another_runs_it(benchmark, tmp_path, monkeypatch):
    for part, count in (("train", 12), ("test", 4)):
        for name in ("cats", "dogs"):
            write_jpegs(tmp_path / "pets" / part / name, count)
    # The papers' network would take minutes to compile.
    small = [*words(**NETWORK, uratio=1, adepth=1), "--algorithm=fixmatch"]
    monkeypatch.setitem(benchmark("speed").PAPER_FLAGS, "fixmatch", small)
    archive, output = tmp_path / "bundles.tar.xz", tmp_path / "results"
    flags = words(**NETWORK, dataset="pets.1@4-1", uratio=1, strong="none", train_steps=5)
    flags += words(archive=archive, algorithms="fixmatch", batch=4, cache_dir=tmp_path / "cache")
    benchmark("replay_prepare").main([str(tmp_path), *flags])
    with pytest.raises(SystemExit, match="exists"):
        benchmark("replay_prepare").main([str(tmp_path), *flags])

    (tmp_path / "tensorflow.py").write_text("raise ImportError")
    (tmp_path / "torch.py").write_text("raise ImportError('There is no PyTorch here.')")
    environment = os.environ | {"PYTHONPATH": str(tmp_path), "JAX_PLATFORMS": "cpu"}
    command = [sys.executable, ROOT / "benchmarks/replay/replay_host.py", "--keep_states"]
    command += words(archive=archive, output=output, minutes=60)
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert "There is no PyTorch here." in done.stderr
    assert done.stderr.endswith("1 of the rows could not be finished.\n")
    assert done.stdout == (output / "tables.md").read_text(encoding="utf-8")
    assert len(re.findall(r"\| replayed XLA.* ms \|", done.stdout)) == 2
    runs = re.findall(r"\| (\w+), cpu \| 5 \| \d+ s \| [\d.]+% \|", done.stdout)
    assert runs == ["fast_gpu", "labels_only"]

    run = tmp_path / "collected"
    benchmark("replay_collect").collect(output / "labels_only", output / "labels_only.npz", run)
    assert final_state(run)["updates"] == 5
