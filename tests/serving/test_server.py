import base64
import contextlib
import io
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect
from servers import Client, eventually, in_process, in_thread

from remixmatch_tf.serving.server import app
from remixmatch_tf.serving.server.model import Newest

MODEL = "/v1/models/classifier"


def png(colour):
    file = io.BytesIO()
    Image.new("RGB", (9, 5), colour).save(file, "png")
    return file.getvalue()


def b64(content):
    return {"b64": base64.b64encode(content).decode()}


@contextlib.contextmanager
def serving(path):
    newest, stop = Newest(path), threading.Event()
    threading.Thread(target=newest.follow, args=[stop]).start()
    try:
        with in_thread(app.make_app(newest)) as address, Client(address) as client:
            yield client
    finally:
        stop.set()


@pytest.fixture(scope="module")
def client(export_dir):
    with serving(export_dir) as own:
        yield own


def test_every_form_of_a_request_gives_the_signature_s_outputs(client, export_dir):
    import tensorflow as tf

    files = [png("red"), png("blue")]
    outputs = tf.saved_model.load(str(export_dir)).signatures["serving_default"](tf.constant(files))
    given, pixels = list(map(b64, files)), [[[[255, 0, 0]] * 9] * 5, [[[0, 0, 255]] * 9] * 5]
    for body in (
        {"instances": given},
        {"instances": [{"image_bytes": each} for each in given]},
        {"inputs": given},
        {"inputs": {"image_bytes": given}, "signature_name": "serving_default"},
        {"instances": pixels, "signature_name": "pixels"},
    ):
        answer = client.post(f"{MODEL}/versions/1:predict", json=body).json()
        if rows := answer.get("predictions"):
            answer = {"outputs": {name: [row[name] for row in rows] for name in rows[0]}}
        assert ("instances" in body) == bool(rows)
        assert answer["outputs"].keys() == outputs.keys()
        assert answer["outputs"]["class_names"] == ["=red", "青"]
        np.testing.assert_allclose(
            answer["outputs"]["probabilities"], outputs["probabilities"], 1e-6
        )


def test_status_and_metadata(client):
    [status] = client.get(MODEL).json()["model_version_status"]
    assert (status["version"], status["state"]) == ("1", "AVAILABLE")
    signatures = client.get(f"{MODEL}/metadata").json()["metadata"]["signature_def"]
    given = signatures["signature_def"]["serving_default"]["inputs"]["image_bytes"]
    assert (given["dtype"], given["tensor_shape"]["dim"][0]["size"]) == ("DT_STRING", "-1")
    for other in ("/v1/models/other", f"{MODEL}/versions/2", "/docs"):
        assert (client.get(other).status_code, *client.get(other).json()) == (404, "error")


@pytest.mark.parametrize(
    "body",
    [
        [],
        {},
        {"instances": []},
        {"instances": 1, "inputs": 1},
        {"instances": ["text"]},
        {"instances": [{"b64": "!"}]},
        {"instances": [{"b64": 1}]},
        {"instances": [{"image": b64(b"")}]},
        {"instances": [b64(png("red"))] * 1001},
        {"instances": [b64(png("red"))], "signature_name": ["other"]},
        {"instances": [[[[256, 0, 0]]]], "signature_name": "pixels"},
        {"instances": [[[[1]]], [[[1], [2]]]], "signature_name": "pixels"},
    ],
)
def test_a_malformed_request_gets_an_error(client, body):
    answer = client.post(f"{MODEL}:predict", json=body)
    assert (answer.status_code, *answer.json()) == (400, "error")


def test_an_upload_is_a_form_s_file_or_the_body(client):
    by_form = client.post("/predict", files={"photo": ("a.png", png("lime"))}).json()
    assert by_form == client.post("/predict", data=png("lime")).json()
    assert by_form["label"] == "grün"
    assert by_form["confidence"] == by_form["probabilities"]["grün"]


def test_bad_images_harm_no_other_request(client, monkeypatch):
    monkeypatch.setattr(app, "MOST_BYTES", 2000)
    bodies = [png("red"), png("red")[:40], png("blue"), bytes(3000), iter([bytes(1500)] * 2)]

    def send(body):
        with Client(client.base) as own:
            answer = own.post("/predict", data=body)
        return answer.json().get("label", answer.status_code)

    with ThreadPoolExecutor(16) as pool:
        found = list(pool.map(send, bodies[:4] * 10 + bodies[4:]))
    assert found == ["=red", 400, "青", 413] * 10 + [413]


def test_a_new_export_is_taken_up_without_a_failed_request(write_model, tmp_path):
    write_model(tmp_path / "1")
    with serving(tmp_path) as client, ThreadPoolExecutor(1) as pool:
        written = pool.submit(write_model, tmp_path / "1", names=("a", "b", "c"))
        eventually(lambda: client.post("/predict", data=png("red")).json()["label"] == "a")
        written.result()
        assert int(client.get(MODEL).json()["model_version_status"][0]["version"]) > 1


def test_a_folder_without_an_export_is_refused(command, tmp_path):
    assert "has no export" in command("serve", f"--model={tmp_path}", "--port=0", status=2).err


@pytest.mark.slow
def test_the_command_serves_a_page_on_loopback_and_stops(export_dir, visit, tmp_path):
    (tmp_path / "<b>.png").write_bytes(png("blue"))
    (tmp_path / "notes.txt").write_text("no image")
    with in_process("serve", f"--model={export_dir}") as (process, address):
        assert address.startswith("http://127.0.0.1:")
        tab = visit(address.removesuffix(MODEL))
        tab.set_input_files("#files", [tmp_path / "notes.txt", tmp_path / "<b>.png"])
        expect(tab.locator("h2")).to_have_text(["青", "No answer"])
        expect(tab.locator("small").first).to_have_text("<b>.png")
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
