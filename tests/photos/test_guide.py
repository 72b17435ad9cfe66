"""SigLIP as a backbone and as the photos preset's guide, on a tiny one."""

import csv
import json
import shutil

import numpy as np
import pytest
from tiny_siglip import PIXELS

import remixmatch_tf as rm
from remixmatch_tf.backbones import resolution
from remixmatch_tf.backbones.backbone import Backbone
from remixmatch_tf.backbones.hub import embed_sentences
from remixmatch_tf.photos import guide


@pytest.mark.parametrize("readings", ["last", "depths"])
def test_the_image_tower_gives_what_transformers_gives(siglip, readings):
    expected = [[-2.35008, 0.76791, -2.75581, -3.66234], [-5.40587, -0.81969, -2.32136, -5.10858]]
    found = Backbone(str(siglip), 8, readings).pooled(PIXELS)
    np.testing.assert_allclose(found[:, :4], expected, atol=1e-4)


def test_the_text_tower_and_its_tokens_are_those_of_transformers(siglip):
    expected = [[-0.43963, -0.95322, -2.60564, 0.44523], [-0.87609, -0.55195, -2.97911, 1.34008]]
    found = embed_sentences(str(siglip), ["A photo of Rolled-in scale.", "x" * 50])
    np.testing.assert_allclose(found[:, :4], expected, atol=1e-4)


def test_a_name_is_read_as_words_and_a_description_as_it_is(siglip):
    names = {"004.Groove_billedAni": "", "groove billed ani": "", "NG3": "a long scratch"}
    first, second, third = guide.name_vectors(str(siglip), names)
    np.testing.assert_allclose(first, second, atol=1e-5)
    (sentence,) = embed_sentences(str(siglip), ["a long scratch"])
    np.testing.assert_allclose(third, sentence / np.linalg.norm(sentence), atol=1e-5)


def test_the_sample_mostly_survives_new_labels_and_a_larger_pool():
    pool = np.random.default_rng(0).integers(0, 256, (1100, 4, 4, 3), np.uint8)
    before, after = guide.sample_of(pool[:4], pool[:1000]), guide.sample_of(pool[:20], pool[::-1])
    assert len(before) == len(after) == 600
    assert len({x.tobytes() for x in before} & {x.tobytes() for x in after}) > 500


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ([], "hf://google/siglip-base-patch16-224"),
        (["--backbone=hf://facebook/dinov2-small"], None),
        (["--guide=hf://a/b", "--backbone=hf://c/d"], "hf://a/b"),
    ],
)
def test_another_backbone_drops_the_preset_s_guide(flags, expected):
    assert rm.read_flags("--preset=photos", "--labeled=x", *flags).get("guide") == expected


@pytest.mark.parametrize(
    ("flags", "has_guide"),
    [
        (["--time_budget=5m"], False),
        (["--time_budget=10m"], True),
        (["--preset=photos_finetune", "--time_budget=10m"], False),
        (["--time_budget=5m", "--guide=hf://a/b"], True),
    ],
)
def test_a_short_budget_does_without_the_preset_s_guide(flags, has_guide, monkeypatch):
    monkeypatch.setattr(resolution.os, "cpu_count", lambda: 2)
    assert bool(rm.read_flags("--preset=photos", "--labeled=x", *flags)["guide"]) == has_guide


def test_a_guide_that_cannot_be_loaded_names_the_way_out(preset_flags, tmp_path, command):
    flags = [*preset_flags, "--guide=absent", f"--run_dir={tmp_path}"]
    assert '--guide=""' in command("train", *flags, status=2).err


@pytest.mark.slow
def test_a_guided_run_reports_its_names_and_serves_without_the_guide(
    preset_flags, photos, siglip, tmp_path
):
    own, table = shutil.copytree(siglip, tmp_path / "siglip"), tmp_path / "about.csv"
    table.write_text("label,description\n青,blue\n", "utf-8")
    more = [f"--guide={own}", f"--describe={table}", f"--test={photos / 'test'}"]
    flags = rm.read_flags(*preset_flags, *more, f"--train_dir={tmp_path}")
    result = rm.train(**flags, quiet=True)
    page = result.report.read_text("utf-8")
    assert result.accuracy == 100
    assert "names" in page and "the guide (" in page and str(tmp_path) not in page
    assert str(tmp_path) not in json.dumps(json.loads((result.run_dir / "run.json").read_text()))

    again = rm.read_flags(f"--flagfile={result.run_dir / 'flags.cfg'}")
    assert rm.train(**again, run_dir=result.run_dir, quiet=True).accuracy == 100
    table.write_text("label,description\n青,the sky\n", "utf-8")
    assert rm.train(**flags, quiet=True).run_dir != result.run_dir
    shutil.rmtree(own)
    rm.export(result.run_dir, tmp_path / "model")
    assert rm.evaluate(tmp_path / "model", photos / "test").accuracy == 100


def test_names_alone_find_a_candidate_for_every_class(backbone, siglip, photos, tmp_path, command):
    (tmp_path / "about.csv").write_text("label,description\nNG3,a long scratch\n")
    flags = [f"--images={photos / 'pool'}", f"--backbone={backbone}", f"--guide={siglip}"]
    flags += [f"--output={tmp_path / 't.csv'}", f"--cache_dir={tmp_path}", "--count=2"]
    said = command("suggest", *flags, "--classes=red,green", f"--describe={tmp_path}/about.csv").out
    assert "--describe=" in said and "audit" not in said
    with (tmp_path / "t.csv").open(encoding="utf-8-sig") as table:
        assert [row["label"] for row in csv.DictReader(table)] == [""] * 3  # a guess is no label
    page = (tmp_path / "t.html").read_text("utf-8")
    content = json.loads(page.split('type="application/json">')[1].split("</script>")[0])
    assert content["classes"] == ["red", "green", "NG3"]
    assert all(each["guess"] in content["classes"] for each in content["questions"])
