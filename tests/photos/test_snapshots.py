"""Backbones from a stand-in for Hugging Face on loopback, and the ones that new runs refuse."""

import dataclasses
import hashlib
import http.server
import json
import shutil
import threading

import huggingface_hub
import numpy as np
import pytest
import safetensors.numpy
from huggingface_hub import constants

import remixmatch_tf as rm
from remixmatch_tf.backbones.backbone import Backbone
from remixmatch_tf.backbones.families import FAMILIES
from remixmatch_tf.support.errors import UserError

MODEL = "hf://owner/name"
FIRST, SECOND = "a" * 40, "b" * 40


class Hub(http.server.BaseHTTPRequestHandler):
    """Serves the folders in `server.commits`. As a proxy, it refuses everything."""

    def do_HEAD(self):
        self.server.asked.append(self.path)
        *_, revision, name = self.path.split("/")
        commit = self.server.branches.get(revision, revision)
        if self.server.refusal:
            return self.reply(401, {"X-Error-Code": self.server.refusal})
        if commit not in self.server.commits:
            return self.reply(404, {"X-Error-Code": "RevisionNotFound"})
        if not (path := self.server.commits[commit] / name).exists():
            return self.reply(404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit})
        content = path.read_bytes()
        tag = hashlib.sha256(content).hexdigest()
        self.reply(200, {"X-Repo-Commit": commit, "ETag": tag}, content)

    do_GET = do_HEAD

    def do_CONNECT(self):
        self.reply(403, {})

    def reply(self, status, headers, content=b""):
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(content)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content if self.command == "GET" else b"")

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def commits(backbone, make_backbone, tmp_path_factory):
    return {FIRST: backbone, SECOND: make_backbone(tmp_path_factory.mktemp("second"), 1)}


@pytest.fixture
def hub(commits, tmp_path, monkeypatch):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.commits, server.branches = commits, {"main": FIRST, "next": SECOND}
        server.asked, server.refusal = [], ""
        server.address = f"127.0.0.1:{server.server_port}"
        point_at(f"http://{server.address}", monkeypatch)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def point_at(endpoint, monkeypatch):
    template = endpoint + "/{repo_id}/resolve/{revision}/{filename}"
    monkeypatch.setattr(constants, "ENDPOINT", endpoint)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    huggingface_hub.close_session()  # the next one reads the proxy's variables anew


def test_a_model_is_one_snapshot_and_once_cached_needs_no_hub(hub, capsys):
    first = Backbone(MODEL, 8)
    assert "MB of owner/name" in capsys.readouterr().out
    assert first.revision == FIRST
    assert all(FIRST in path or path.endswith("config.json") for path in hub.asked)
    hub.asked.clear()
    hub.branches["main"] = SECOND
    assert Backbone(MODEL, 8).digest == first.digest
    assert hub.asked == []

    chosen = Backbone(f"{MODEL}@next", 8)
    assert (chosen.revision, chosen.digest != first.digest) == (SECOND, True)
    with pytest.raises(UserError, match="no revision"):
        Backbone(f"{MODEL}@absent", 8)


@pytest.mark.parametrize(("code", "message"), [("GatedRepo", "gated"), ("RepoNotFound", "public")])
def test_the_hub_s_refusals_are_not_blamed_on_the_network(hub, code, message):
    hub.refusal = code
    with pytest.raises(UserError, match=message):
        Backbone(MODEL, 8)


def test_a_refusing_proxy_is_named(hub, monkeypatch):
    monkeypatch.setenv("no_proxy", "nothing")
    monkeypatch.setenv("https_proxy", f"http://{hub.address}")
    point_at(f"https://{hub.address}", monkeypatch)
    with pytest.raises(UserError, match=r"ProxyError: 403.*--backbone=FOLDER.*from scratch"):
        Backbone(MODEL, 8)
    huggingface_hub.close_session()


@pytest.mark.slow
def test_a_run_keeps_its_revision_and_its_family(hub, flags, tmp_path, command, monkeypatch):
    run = tmp_path / "run"
    words = [*flags, f"--backbone={MODEL}", "--nocompare", "--folds=0", f"--run_dir={run}"]
    command("train", *words)
    assert json.loads((run / "run.json").read_text())["backbone_revision"] == FIRST

    hub.branches["main"] = SECOND
    shutil.rmtree(tmp_path / "hub")
    doubted = dataclasses.replace(FAMILIES["DINOV2Backbone"], doubt="are wrong")
    monkeypatch.setitem(FAMILIES, "DINOV2Backbone", doubted)
    command("train", *words, "--train_steps=50", "--extend")
    rm.export(run, tmp_path / "exported")
    assert not [path for path in hub.asked if SECOND in path]


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"architecture": "densenet121"}, "DenseNet.*publisher.*DINOv2"),
        ({"architecture": "mobilenetv5_300m"}, "MobileNetV5.*publisher"),
        ({"class_name": "DenseNetBackbone", "config": {}}, "DenseNet.*publisher"),
        ({"class_name": "MiTBackbone", "config": {}}, "MiT.*not been compared"),
        ({"architecture": "mobilenetv3_large_075"}, "mobilenetv3_small_100"),
        ({"architecture": "efficientnet_es"}, "efficientnet_b0"),
        (
            {"class_name": "EfficientNetBackbone", "config": {"stackwise_block_types": ["fused"]}},
            "efficientnet_b0",
        ),
    ],
)
def test_no_run_starts_on_features_that_may_be_wrong(config, message, flags, tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(config))
    words = [*flags, f"--backbone={tmp_path}", f"--run_dir={tmp_path / 'run'}"]
    with pytest.raises(UserError, match=message):
        rm.train(**rm.read_flags(*words))
    assert not (tmp_path / "run").exists()


def test_a_vit_loads_with_and_without_its_classifier_s_prefix(tmp_path):
    linear = {f"attention.attention.{name}": (8, 8) for name in ("query", "key", "value")}
    linear |= {"attention.output.dense": (8, 8), "layernorm_before": (8,), "layernorm_after": (8,)}
    linear |= {"intermediate.dense": (4, 8), "output.dense": (8, 4)}
    linear = {f"encoder.layer.0.{name}": shape for name, shape in linear.items()}
    linear |= {"embeddings.patch_embeddings.projection": (8, 3, 4, 4), "layernorm": (8,)}
    shapes = {"embeddings.cls_token": (1, 1, 8), "embeddings.position_embeddings": (1, 5, 8)}
    for name, shape in linear.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    generator = np.random.default_rng(0)
    weights = {name: generator.random(shape, np.float32) for name, shape in shapes.items()}
    config = {"model_type": "vit", "image_size": 8, "patch_size": 4, "hidden_size": 8}
    config |= {"num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 4}
    config |= {"hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0, "qkv_bias": True}
    (tmp_path / "config.json").write_text(json.dumps(config))
    (tmp_path / "preprocessor_config.json").write_text('{"image_mean": 0.5, "image_std": 0.5}')

    def digest(prefix):
        named = {prefix + name: each for name, each in weights.items()}
        safetensors.numpy.save_file(named, tmp_path / "model.safetensors")
        return Backbone(str(tmp_path), 8).digest

    assert digest("") == digest("vit.")
