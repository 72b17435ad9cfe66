import json
import shutil
import tracemalloc
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from PIL import Image
from tiny import NETWORK, assert_identical, final_state, words

import remixmatch_tf as rm
from remixmatch_tf.runs import checkpoints


@pytest.fixture(scope="module")
def sets(tmp_path_factory):
    root, generator = tmp_path_factory.mktemp("sets"), np.random.default_rng(0)
    for part, count in (("train", 40), ("test", 5)):
        for label in range(3):
            (folder := root / "noise" / part / str(label)).mkdir(parents=True)
            for number in range(count):
                pixels = generator.integers(0, 80, (10, 12, 3), np.uint8) + 80 * label
                Image.fromarray(pixels).save(folder / f"{number}.png")
    return root


@pytest.mark.slow
def test_a_streamed_run_equals_one_in_memory_and_resumes(sets, command, tmp_path):
    flags = words(**NETWORK, data_dir=sets, dataset="noise.1@9-6", whiten=True, adepth=1)
    flags = ["train", *flags, "--algorithm=fixmatch", "--uratio=2", "--train_steps=24"]
    command(*flags, "--run_dir=held")
    held = rm.load_data(data_dir=sets, dataset="noise.1@9-6")
    assert isinstance(held.unlabeled.images, np.ndarray)
    streamed = [*flags, "--run_dir=streamed", "--stream", "--save_kimg=1"]
    command(*streamed)
    assert_identical(final_state("streamed"), final_state("held"))
    checkpoints.listing(tmp_path / "streamed/tf")[-1].unlink()
    assert "Resuming from update 16" in command(*streamed).out
    assert_identical(final_state("streamed"), final_state("held"))
    assert "--nostream" in command(*streamed, "--augment_in=step", status=2).err


def test_images_larger_than_memory_are_never_all_held(sets, tmp_path, monkeypatch):
    size = 120 * 512 * 512 * 3
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=size // 2))
    monkeypatch.setattr("remixmatch_tf.images.image_cache._BATCH_SIZE", 4)
    flags = {"labeled": sets / "noise/train", "image_size": 512, "cache_dir": tmp_path}
    flags["framing"] = "crop"
    with pytest.raises(rm.UserError, match=r"half of this machine's memory.*--stream"):
        rm.load_data(**flags, stream=False)
    rm.load_data(**flags | {"image_size": 4})  # so that imports don't count
    tracemalloc.start()
    try:
        data = rm.load_data(**flags)
        data.fingerprint()
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < size / 4
    assert np.asarray(data.unlabeled.images[[119, 0]]).mean((1, 2, 3)).round(-1).tolist() == [
        200,
        40,
    ]


def test_streaming_needs_a_usable_cache(sets, tmp_path, monkeypatch):
    (tmp_path / "file").write_text("in the way")
    with pytest.raises(rm.UserError, match="--cache_dir: Cannot write"):
        rm.load_data("noise-0", data_dir=sets, cache_dir=tmp_path / "file", stream=True)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=135 * 4 * 4 * 3))
    with pytest.raises(rm.UserError, match=r"there is room for.*--image_size=4 or less"):
        rm.load_data("noise-0", data_dir=sets, cache_dir=tmp_path, stream=True)


@pytest.mark.slow
def test_the_imagenet_flagfile_trains_resnet_50_and_exports(sets, command, tmp_path):
    small = words(data_dir=sets, dataset="noise.1@12-1", image_size=40, crop=32, batch=2)
    command(
        "train",
        "--preset=fixmatch_imagenet",
        *small,
        "--train_steps=2",
        "--stream",
        "--run_dir=run",
    )
    assert np.any(final_state("run")["weights"] != final_state("run")["ema"])
    logged = json.loads((tmp_path / "run/stats/history.json").read_text())["reports"][-1]
    assert rm.evaluate("run").accuracy == logged["exported"]["test"]
    assert rm.load_model("run").image_shape == (40, 40, 3)


@pytest.mark.slow
def test_a_cropped_run_exports_again_and_ignores_the_margin(sets, command):
    flags = words(**NETWORK, data_dir=sets, dataset="noise-0", train_steps=2, augment_in="step")
    command("train", *flags, "--algorithm=supervised", "--crop=8", "--run_dir=run")
    command("export", "--model=run", "--output=again")
    images = np.zeros((3, 10, 12, 3), np.uint8)
    images[1, :, :2] = images[2, :, 2:4] = 255
    plain, in_margin, inside = rm.load_model("again").probabilities(images).tolist()
    assert plain == in_margin != inside
    assert "--crop=11 is more" in command("train", *flags, "--crop=11", status=2).err
