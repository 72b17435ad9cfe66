import os

if not os.environ.get("TEST_ON_GPU"):  # `make test-gpu` sets it
    os.environ["CUDA_VISIBLE_DEVICES"] = "-1"  # exact resumes are the CPU's
os.environ["NO_GCE_CHECK"] = "true"
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import remixmatch_tf  # noqa: F401 - it picks TensorFlow's kernels, so it must load first

# isort: split
import tensorflow as tf

# Under nohup, this process and its children would ignore the hang-ups that some tests send.
signal.signal(signal.SIGHUP, signal.SIG_DFL)
# A script's background job ignores Ctrl-C in the same way.
signal.signal(signal.SIGINT, signal.default_int_handler)

# A GPU's float32 has ten bits of precision by default, which is too few for the golden numbers.
tf.config.experimental.enable_tensor_float_32_execution(False)

# Logical devices can be made only before TensorFlow first runs anything.
tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 4
)


@pytest.fixture(scope="session")
def golden():
    return Path(__file__).parent / "golden"


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """Runs `remixmatch …` in this process, from an empty folder."""
    from remixmatch_tf.cli.main import main

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ML_DATA", str(tmp_path / "data"))

    def run(*words, status=0):
        returned = main([str(word) for word in words])
        printed = capsys.readouterr()
        assert returned == status, printed.err
        return printed

    return run


@pytest.fixture(scope="session")
def save_plain():
    def save(path, color, size=(6, 4)):
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.full((*size[::-1], 3), color, np.uint8)).save(path)
        return path

    return save


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    names = ("chromium", "chromium-browser", "google-chrome", "microsoft-edge")
    program = next(filter(None, map(shutil.which, names)), None)
    if not program:
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up(f"needs a browser on PATH: {', '.join(names)}")
    with sync_playwright() as playwright:
        # No name resolves, so the browser's own services stay off the network too.
        offline = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        yield playwright.chromium.launch(executable_path=program, args=offline)


@pytest.fixture
def visit(browser):
    """Opens a page, and fails if it raises an error, breaks its policy or calls elsewhere."""
    context, faults = browser.new_context(), []
    context.set_default_timeout(60_000)

    def is_refusal(text):
        return text.startswith("Failed to load resource")  # the page shows those itself

    def open_page(page):
        url = page if str(page).startswith("http:") else Path(page).resolve().as_uri()
        tab, own = context.new_page(), (url, "blob:")
        tab.on("pageerror", faults.append)
        tab.on("dialog", faults.append)
        tab.on("console", lambda note: is_refusal(note.text) or faults.append(note.text))
        tab.on("request", lambda asked: asked.url.startswith(own) or faults.append(asked.url))
        tab.goto(url)
        return tab

    yield open_page
    context.close()
    assert not faults
