"""Real processes that are killed, interrupted or starved. benchmarks/drills.py has longer ones."""

import contextlib
import random
import resource
import shutil
import signal
import time

import pytest
import tensorflow as tf
from PIL import Image
from tensorboard.backend.event_processing.event_file_loader import EventFileLoader
from tiny import NETWORK, assert_identical, final_state, start, wait_for_checkpoint, words

import remixmatch_tf as rm
from remixmatch_tf.cli.main import main
from remixmatch_tf.runs import checkpoints
from remixmatch_tf.training.trainer import Trainer

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    root = tmp_path_factory.mktemp("images")
    for grey in range(0, 240, 10):
        (root / str(grey // 120)).mkdir(exist_ok=True)
        Image.new("L", (8, 8), grey).save(root / str(grey // 120) / f"{grey}.png")
    return root


@pytest.fixture(scope="module")
def flags(images, tmp_path_factory):
    """Streamed, with a checkpoint every 16 updates."""
    data = {"labeled": images, "cache_dir": tmp_path_factory.mktemp("cache"), "stream": True}
    length = {"batch": 64, "train_steps": 600, "save_kimg": 1, "report_kimg": 8, "keep_ckpt": 2}
    return words(**data, **length, **NETWORK, algorithm="pi_model", labeled_in_pool=True, folds=0)


@pytest.fixture(scope="module")
def unbroken(flags, tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs") / "unbroken"
    assert main(["train", *flags, f"--run_dir={folder}"]) == 0
    return folder


@pytest.fixture
def run(unbroken, tmp_path):
    return shutil.copytree(unbroken, tmp_path / "run")


def refusal(*arguments, limit=None):
    with start(*arguments, preexec_fn=limit and (lambda: resource.setrlimit(*limit))) as process:
        _, err = process.communicate(timeout=300)
    assert process.returncode == 2, err
    assert "Traceback" not in err
    return err


def curves(run):
    """As a reader that mends nothing would draw them."""
    steps = {}
    for path in sorted((run / "tf").glob("events.*")):
        for event in EventFileLoader(str(path)).Load():
            for value in event.summary.value:
                if value.metadata.plugin_data.plugin_name == "scalars":
                    steps.setdefault(value.tag, []).append(event.step)
    return steps


def test_kills_at_random_moments_and_mid_save_lose_nothing(flags, unbroken, tmp_path):
    generator, folder = random.Random(0), tmp_path / "run"
    for mid_save in (False, True, False):
        with start(*flags, f"--run_dir={folder}") as process:
            wait_for_checkpoint(process, folder)
            if mid_save:
                freeze_while_saving(process, folder)
            else:
                time.sleep(generator.uniform(0, 0.05))
            process.kill()
    assert main(["train", *flags, f"--run_dir={folder}"]) == 0
    assert_identical(final_state(folder), final_state(unbroken))
    assert not list(folder.rglob("*.partial"))
    assert all(steps == sorted(set(steps)) for steps in curves(folder).values())
    assert curves(folder)["accuracy/train_labeled"] == curves(unbroken)["accuracy/train_labeled"]


def freeze_while_saving(process, folder):
    while process.poll() is None:
        if any((folder / "tf").glob(".model.*.partial")):
            process.send_signal(signal.SIGSTOP)
            if any((folder / "tf").glob(".model.*.partial")):
                return
            process.send_signal(signal.SIGCONT)


def test_ctrl_c_saves_and_a_second_process_is_refused(flags, tmp_path):
    line = [*flags, "--train_steps=9999999", f"--run_dir={tmp_path}"]
    with start(*line) as process, contextlib.ExitStack() as stack:
        stack.callback(process.kill)
        wait_for_checkpoint(process, tmp_path)
        process.send_signal(signal.SIGSTOP)
        assert "Another process is training" in refusal(*line)
        process.send_signal(signal.SIGINT)
        process.send_signal(signal.SIGCONT)
        _, err = process.communicate(timeout=60)
    assert process.returncode == 128 + signal.SIGINT
    assert f"saved at update {final_state(tmp_path)['updates']} of" in err
    assert "Run the same command to resume" in err


def test_torn_files_fall_back_and_curves_do_not_double_back(flags, run, unbroken):
    for path in (checkpoints.listing(run / "tf")[-1], *(run / "tf").glob("events.*")):
        path.write_bytes(path.read_bytes()[:-7])
    with start(*flags, f"--run_dir={run}") as process:
        out, err = process.communicate(timeout=300)
    assert "Using the one before" in err
    assert "Resuming from update 592" in out
    assert_identical(final_state(run), final_state(unbroken))
    assert all(steps == sorted(set(steps)) for steps in curves(run).values())
    assert set(curves(run)["losses/total"]) >= set(curves(unbroken)["losses/total"])


@pytest.mark.parametrize(
    ("room", "written"), [(1000, "run.json"), (3000, "tf"), (20_000, "export")]
)
def test_a_full_disk_leaves_earlier_work_whole(room, written, flags, run, images, command):
    line = [*flags, "--train_steps=601", "--extend", f"--run_dir={run}"]
    pixels = rm.load_data(labeled=images, image_size=8).labeled.images
    before = rm.load_model(run / "export/1").probabilities(pixels)
    err = refusal(*line, limit=(resource.RLIMIT_FSIZE, (room, room)))
    assert "Free some space" in err
    assert str(run / written) in err
    assert all(map(checkpoints.load, checkpoints.listing(run / "tf")))
    assert (rm.load_model(run / "export/1").probabilities(pixels) == before).all()
    assert not list(run.rglob("*.partial"))
    command("train", *line)
    assert final_state(run)["updates"] == 601


def test_an_unusable_folder(flags, tmp_path):
    (tmp_path / "file").write_text("in the way")
    assert "Choose another --run_dir" in refusal(*flags, f"--run_dir={tmp_path / 'file/run'}")


def test_a_loss_that_stops_being_finite_replaces_nothing(flags, run):
    newest = checkpoints.listing(run / "tf")[-1]
    saved = checkpoints.load(newest)
    saved.state["optimizer/momentum"][:] = 1e38  # finite, but the next updates will not be
    checkpoints.write(newest, saved)
    kept = [*checkpoints.listing(run / "tf"), *(run / "export").rglob("*.*")]
    before = [path.read_bytes() for path in kept if path.is_file()]
    assert "Lower --lr" in refusal(*flags, "--train_steps=700", "--extend", f"--run_dir={run}")
    assert [path.read_bytes() for path in kept if path.is_file()] == before
    assert checkpoints.listing(run / "tf")[-1] == newest


def test_changed_data_is_refused(flags, run, images, tmp_path):
    changed = shutil.copytree(images, tmp_path / "images")
    Image.new("L", (8, 8), 1).save(changed / "0/0.png")
    assert "have changed" in refusal(*flags, f"--labeled={changed}", f"--run_dir={run}")


@pytest.mark.parametrize("more", [[], ["--xla", "--replicas=2"]])
def test_an_update_too_large_for_the_machine_names_the_flags(flags, tmp_path, more):
    huge = ["--image_size=64", "--batch=4096", "--filters=1024", f"--run_dir={tmp_path}"]
    err = refusal(*flags, *huge, *more, limit=(resource.RLIMIT_DATA, (2**35,) * 2))
    assert "An update needs over" in err
    assert "Lower --batch" in err


def test_a_device_that_runs_out_of_memory_names_the_flags(flags, command, monkeypatch):
    def update(_):
        raise tf.errors.ResourceExhaustedError(None, None, "OOM when allocating tensor")

    monkeypatch.setattr(Trainer, "update", update)
    assert "ran out of memory. Lower --batch" in command("train", *flags, status=2).err
