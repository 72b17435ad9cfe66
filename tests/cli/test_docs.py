import re
import runpy

import numpy as np
import pytest
from tiny import ROOT, final_state

import remixmatch_tf as rm
from remixmatch_tf.algorithms import ALGORITHMS

DOCS = ROOT / "docs"


def programs(page):
    return re.findall(r"```python\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.DOTALL)


OWN_MODEL, OWN_FEATURES = programs("python.md")
_, NEW_ALGORITHM, MEMORY_BANK = programs("own-methods.md")  # test_own_code.py runs the first


def run(example):
    names = {"__name__": __name__}
    exec(example, names)
    return names


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_estimator_s_example_beats_its_labels_alone():
    names = run(OWN_FEATURES)
    features, truth = names["features"], names["truth"]
    alone = rm.GraphClassifier().fit(features[:20], truth[:20])
    scores = [each.score(features[1500:], truth[1500:]) for each in (alone, names["model"])]
    assert scores[1] > scores[0] + 0.05


@pytest.mark.slow
def test_the_own_model_example_learns_and_fills_the_model():
    assert len(OWN_MODEL.splitlines()) <= 10
    names = run(OWN_MODEL)
    result, test = names["result"], names["test"]
    assert result.accuracy > 55
    logits = names["model"](test.images / 127.5 - 1)
    assert 100 * np.mean(np.argmax(logits, 1) == test.labels) == pytest.approx(
        result.accuracy, 0.01
    )

    with pytest.raises(rm.UserError, match="network=model"):
        rm.export(result.run_dir, "again", format="litert")
    rm.export(result.run_dir, "again", network=names["model"])
    classes = rm.load_model("again").class_ids(test.images)
    assert 100 * np.sum(classes == test.labels) / len(test) == result.accuracy


@pytest.mark.slow
def test_the_new_algorithm_example_learns():
    result = run(NEW_ALGORITHM)["result"]
    assert result.accuracy > 50
    assert result.run_dir.name.startswith("EntropyMinimization_")
    assert rm.evaluate(result.run_dir).accuracy == result.accuracy
    assert "EntropyMinimization" in rm.summarize("experiments").render("text")


@pytest.mark.slow
@pytest.mark.parametrize("replicas", [1, 2])
def test_the_memory_bank_example_learns_and_queues_every_replica_s_rows(replicas):
    result = run(MEMORY_BANK.replace("batch=32,", f"batch=32, replicas={replicas},"))["result"]
    assert result.accuracy > 50
    # The mean of two replicas' unit vectors would be shorter than 1.
    queue = final_state(result.run_dir)["algorithm/z"]
    np.testing.assert_allclose(np.linalg.norm(queue, axis=1), 1, atol=1e-4)
    assert len(np.unique(queue, axis=0)) == 5 * 32

    rm.export(result.run_dir, "again")
    assert rm.evaluate(result.run_dir).accuracy == result.accuracy


def test_the_flag_reference_is_current():
    generated = runpy.run_path(str(DOCS / "flag_reference.py"))["page"]()
    assert (DOCS / "flags.md").read_text(encoding="utf-8") == generated, "run `make docs`"


def anchors(page):
    prose = re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    headings = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


@pytest.mark.parametrize("name", ["README.md", "CHANGELOG.md"])
def test_the_links_outside_the_site_lead_somewhere(name):
    """`make site` checks those in docs/."""
    text = (ROOT / name).read_text(encoding="utf-8")
    links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text)
    assert links
    for path, anchor in links:
        target = ROOT / (path or name)
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_api_reference_has_every_public_name():
    listed = re.findall(r"^::: remixmatch_tf\.(\S+)", (DOCS / "api.md").read_text("utf-8"), re.M)
    classes = [f"algorithms.{kind.__name__}" for kind in ALGORITHMS.values()]
    assert {*rm.__all__, *classes} - set(listed) == set()


def test_every_public_name_exists():
    assert all(callable(getattr(rm, name)) for name in rm.__all__)
