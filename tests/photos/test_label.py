"""`remixmatch label`, on a tiny backbone."""

import contextlib
import errno
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect
from servers import Client, eventually, in_process, in_thread

import remixmatch_tf as rm
from remixmatch_tf.images.preparation import ImageFlags
from remixmatch_tf.labeling.live.app import LivePage
from remixmatch_tf.labeling.live.label import sitting
from remixmatch_tf.tables.listing import list_labeled

COLOURS = {"red": (200, 30, 30), "green": (30, 200, 30), "blue": (30, 30, 200)}
TABLE = Path("heap-labels.csv")


@pytest.fixture
def heap(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    random = np.random.default_rng(0)
    for name, colour in COLOURS.items():
        Path("heap", name).mkdir(parents=True)
        for number in range(40):
            pixels = random.integers(-30, 30, (8, 8, 3)) + colour
            Image.fromarray(pixels.astype("uint8")).save(f"heap/{name}/{number}.png")
    return Path("heap")


@pytest.fixture
def start(heap, backbone):
    @contextlib.contextmanager
    def started(**given):
        options = {"labeled": None, "classes": "", "describe": None, "guide": ""} | given
        options |= {"backbone": str(backbone), "cache_dir": Path("cache")}
        with sitting(heap, TABLE, image_flags=ImageFlags(framing="pad"), **options) as session:
            page = LivePage(session, list)
            with in_thread(page.app) as address, Client(f"{address}/{page.token}/") as client:
                client.page = page
                yield client

    return started


def truth(image):
    return Path(image["path"]).parent.name


def settled(client):
    def state():
        found = client.get("state").json()
        assert not found["trouble"]
        return found if found["isFitted"] and not found["doing"] else None

    return eventually(state)


def answer(client, kind, count):
    for _ in range(count):
        image = settled(client)[kind][0]
        client.post("answer", json={"ids": [image["id"]], "label": truth(image)}).raise_for_status()


def test_the_model_follows_and_the_audit_stays_apart(start):
    with start() as client:
        answer(client, "questions", 6)
        state = settled(client)
        assert sorted(state["classes"]) == sorted(COLOURS)
        assert [x["guess"] for x in state["questions"]] == list(map(truth, state["questions"]))
        assert not any(x["guess"] for x in state["audit"])
        answer(client, "audit", 12)
        assert settled(client)["accuracy"]["value"] == 100
        for name in list(COLOURS) * 3:
            shown = client.get("screenful", params={"name": name}).json()
            assert {truth(x) for x in shown} <= {name}
            client.post("answer", json={"ids": [x["id"] for x in shown], "label": name})
        state = settled(client)
        assert (state["questions"], state["answered"]) == ([], 120 - 24 + 12)
    listing = list_labeled(TABLE)
    assert (len(listing.rows), len(listing.audit)) == (96, 12)
    assert all(row.label == row.path.parent.name for row in listing.every_row)


def test_an_audit_image_with_a_labelled_twin_is_not_scored(start, heap):
    lines = [
        f"heap/{name}/{n}.png,{name},{'audit' * (n > 1)}" for name in COLOURS for n in range(6)
    ]
    shutil.copy(heap / "red/0.png", heap / "red/5.png")
    Path("old.csv").write_text("\n".join(["path,label,role", *lines]))
    with start(labeled=Path("old.csv")) as client:
        assert settled(client)["accuracy"]["images"] == 11


def test_a_wrong_label_comes_first_and_classes_can_be_changed(start):
    lines = [f"heap/{name}/{n}.png,{name}" for name in COLOURS for n in range(5)]
    TABLE.write_text("\n".join(["path,label", "heap/red/9.png,blue", *lines]))
    with start() as client:
        settled(client)
        first = client.get("review").json()[0]
        assert (first["path"], first["suspicion"]) == ("heap/red/9.png", "red")
        for old, new in [("red", "=<b>"), ("green", "blue"), ("", "empty")]:
            state = client.post("rename", json={"old": old, "new": new}).json()
        assert state["classes"] == ["blue", "=<b>", "empty"]
        part = client.get("split", params={"name": "blue"}).json()
        assert len({truth(x) for x in client.get("review").json() if x["id"] in part}) < 3
        client.post("rename", json={"old": "blue", "new": ""})
        assert list_labeled(TABLE).class_names == ("=<b>",)
        for _ in range(3):
            client.post("undo")
        assert list_labeled(TABLE).class_names == ("=<b>", "blue", "green")


def test_names_give_guesses_before_any_label(start, siglip):
    with start(classes="red,green,blue", guide=str(siglip)) as client:
        eventually(lambda: all(x["guess"] for x in settled(client)["questions"]))


def test_it_answers_only_its_own_page(start, heap):
    with start() as client, Client(client.base.rsplit("/", 2)[0]) as stranger:
        assert client.get("state", headers={"Host": "localhost:9"}).ok
        for headers in ({"Host": "example.test"}, {"Origin": "http://127.0.0.1:9"}):
            assert client.get("state", headers=headers).status_code == 403
            assert client.post("undo", headers=headers).status_code == 403
        assert stranger.get("/wrong/state").status_code == 403
        ticket = f"/open/{client.page.ticket}"
        assert [stranger.get(ticket).status_code for _ in range(2)] == [200, 403]
        assert client.get("picture?id=119").ok
        assert not any(client.get(f"picture?id={x}").ok for x in (-1, 120, "../x"))
        with pytest.raises(rm.UserError, match="Another"), start():
            pass


def test_two_tabs_and_a_full_disk_lose_no_answer(start, monkeypatch):
    def fail(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with start() as client, ThreadPoolExecutor(4) as pool:

        def send(number):
            with Client(client.base) as tab:
                return tab.post("answer", json={"ids": [number], "label": "red"})

        assert all(x.ok for x in pool.map(send, range(40, 60)))
        settled(client)
        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", fail)
            assert "No space" in send(60).json()["error"]
        assert client.get("state").json()["answered"] == len(list_labeled(TABLE).rows) == 20


def test_a_tab_that_is_behind_replaces_no_answer(start):
    with start() as client:
        for label in ("red", "blue"):
            state = client.post("answer", json={"ids": [50], "seen": [""], "label": label}).json()
        assert state["isOutdated"]
        assert [row.label for row in list_labeled(TABLE).rows] == ["red"]


def test_a_guide_that_fails_is_shown_and_the_model_goes_on(start):
    with start(guide="absent") as client:
        eventually(lambda: "absent" in client.get("state").json()["trouble"])
        eventually(lambda: not client.get("state").json()["doing"])


@pytest.mark.parametrize("count", [1, 3, 12])
def test_a_tiny_heap_can_be_labelled_to_its_end(count, start, heap):
    for file in sorted(heap.glob("*/*"), key=lambda x: int(x.stem))[count:]:
        file.unlink()
    with start() as client:
        for _ in range(count):
            answer(client, "questions", 1)
            for view in ("review", "progress", "map", "mistakes", "screenful?name=red"):
                assert client.get(view).ok, view
        assert settled(client)["questions"] == []


@pytest.mark.slow
def test_a_kill_loses_nothing_and_a_grown_heap_goes_on(heap, backbone):
    words = "label", "--images=heap", f"--backbone={backbone}", "--noopen"
    with in_process(*words) as (_, address), Client(address) as client:
        answer(client, "questions", 4)
    shutil.copy(heap / "red/0.png", heap / "red/new.png")
    (heap / "red/broken.png").write_text("no image")
    with in_process(*words) as (_, address), Client(address) as client:
        state = settled(client)
        assert (state["answered"], state["total"]) == (4, 121)


@pytest.mark.slow
def test_from_a_heap_to_a_run_in_a_browser(heap, backbone, visit):
    with in_process("label", "--images=heap", f"--backbone={backbone}", "--noopen") as (_, address):
        tab, client = visit(address), Client(address)
        for number in range(20):
            if number == 8:
                tab.click("#to-measure")
                tab.click("#auditing")
                expect(tab.locator("#hint")).to_contain_text("audit")
            expect(tab.locator("#position")).to_have_text(f"{number} of 120")
            settled(client)
            eventually(lambda: tab.locator("#picture").evaluate("x => x.naturalWidth"))
            tab.keyboard.type(Path(tab.locator("#name").inner_text()).parent.name + "\n")
        expect(tab.locator("#live")).to_contain_text("Right on 100%")

        tab.click("#to-confirm")
        tab.locator("#screenful button").first.click()
        count = tab.locator("#screenful button").count()
        eventually(lambda: tab.evaluate("[...document.images].every((x) => x.complete)"))
        expect(tab.locator("#screenful button").last).to_be_in_viewport(ratio=1)
        tab.keyboard.press("Enter")
        expect(tab.locator("#position")).to_have_text(f"{20 + count - 1} of 120")
        tab.click("#to-measure")
        expect(tab.locator("#curve circle").first).to_be_visible()
        tab.click("#to-understand")
        tab.locator("#map circle").last.hover(force=True)
        tab.wait_for_selector("#pointed img[src^=evidence]")
        eventually(lambda: tab.locator("#pointed img").last.evaluate("x => x.naturalWidth"))

        tab.click("#to-finish")
        tab.click("#train")
        expect(tab.locator("#trained")).to_be_visible(timeout=300_000)
        assert "--labeled=heap-labels.csv" in tab.locator("#command").inner_text()
        assert "audit images" in client.get("report").text
        run = tab.locator("#serve").inner_text().partition("--model=")[2]
        assert rm.load_model(run).class_names == ("blue", "green", "red")
        assert len(list(Path("experiments/cache/features").iterdir())) == 1  # none were made twice
