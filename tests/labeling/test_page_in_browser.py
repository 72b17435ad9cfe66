"""Labels images in a real browser, and gives what it saves to training's loader."""

import itertools
import os
from pathlib import Path

import pytest
from playwright.sync_api import expect

import remixmatch_tf as rm
from remixmatch_tf.labeling import page, sheet
from remixmatch_tf.tables import spelling
from remixmatch_tf.tables.label_table import Row
from remixmatch_tf.tables.listing import list_labeled

pytestmark = pytest.mark.slow


def write(pool, classes, guesses, known=(), name="t.csv"):
    picks = {pool / f"{number}.png": guess for number, guess in enumerate(guesses)}
    asked = sheet.Sheet.of(picks, known, classes)
    page.write(asked, pool.parent / name)
    return page.path_beside(pool.parent / name)


def press(tab, *keys):
    for key in keys:
        tab.keyboard.press(key)


def enter(tab, key, text):
    press(tab, key)
    tab.keyboard.insert_text(text)
    press(tab, "Enter")


def download(tab, target):
    with tab.expect_download() as started:
        tab.click("#save")
    assert started.value.suggested_filename.endswith("-labelled.csv")
    started.value.save_as(target)
    return target


def labels(table):
    rows = sorted(list_labeled(table).every_row, key=lambda row: int(row.path.stem))
    return [row.label for row in rows if row.label]


def test_none_of_these_is_saved_as_a_role_and_is_no_class(visit, pool, tmp_path):
    tab = visit(write(pool, ["red"], ["red"] * 3))
    press(tab, "Enter", ".", "-")
    tab.reload()
    rows = list_labeled(download(tab, tmp_path / "saved.csv")).every_row
    assert [(x.label, x.role) for x in rows] == [("red", ""), ("", "other"), ("", "skip")]


def test_from_no_class_to_a_table_that_trains_from_any_folder(
    visit, pool, tmp_path_factory, monkeypatch
):
    asked = rm.suggest(pool, "t.csv", 5, audit=2, backbone="")
    tab = visit("t.html")
    press(tab, "Enter")  # there is no guess to accept
    tab.keyboard.type("red\n")
    enter(tab, "+", "rose")
    press(tab, "1", "-", "ArrowRight", "2", "-")
    expect(tab.locator("#tally")).to_have_text("4 labelled, 2 skipped, 1 still open")
    downloads = tmp_path_factory.mktemp("Downloads")
    with tab.expect_download() as started:
        press(tab, "Enter")
    started.value.save_as(downloads / "t-labelled (1).csv")
    expect(tab.locator("#saved")).to_be_visible()
    tab.click("#resume")
    expect(tab.locator("#position")).to_have_text("5 of 7")

    monkeypatch.chdir(downloads)
    data = rm.load_data(labeled="t-labelled (1).csv", unlabeled=pool)
    assert data.paths["labeled"] == asked[:3]
    assert [data.class_names[number] for number in data.labeled.labels] == ["red", "rose", "red"]
    assert (data.audit.paths, data.audit.names) == ([asked[5]], ("rose",))
    assert set(pool.iterdir()) - set(data.paths["unlabeled"]) == {asked[3], *asked[5:]}
    later = rm.suggest(pool, "next.csv", 24, labeled="t-labelled (1).csv", backbone="")
    assert set(later) & set(asked) == {asked[4]}


def test_an_untouched_page_saves_the_table_beside_it(visit, pool, tmp_path):
    rows = 'pool/0.png,\'=sum,p1,"x,y"\npool/1.png,"a,""b""",p2,\n'
    Path("old.csv").write_text(f"path,label,group,note\n{rows}")
    for name, audit in (("plain", 0), ("roles", 2)):
        rm.suggest(pool, f"{name}.csv", 1, audit=audit, labeled="old.csv", backbone="")
        tab = visit(f"{name}.html")
        press(tab, *["ArrowRight"] * 3)
        assert download(tab, tmp_path / "saved").read_bytes() == Path(f"{name}.csv").read_bytes()


def test_guesses_undo_and_progress(visit, pool, tmp_path):
    audited = [Row(pool / "9.png", "", "audit")]
    file = write(pool, ["cat", "dog"], ["dog", "cat", "dog"], audited)
    tab = visit(file)
    expect(tab.locator("#guess")).to_have_text("dog")
    tab.keyboard.down("Enter")
    tab.keyboard.down("Enter")  # held down, which answers only once
    tab.keyboard.up("Enter")
    enter(tab, "+", "typo")
    press(tab, "Backspace")
    expect(tab.locator("#classes bdi")).to_have_text(["cat", "dog"])
    enter(tab, "+", "eel")

    tab.reload()
    expect(tab.locator("#position")).to_have_text("3 of 4")
    other = visit(write(pool, ["cat", "dog"], ["dog", "cat", "dog"], audited, "other.csv"))
    expect(other.locator("#position")).to_have_text("1 of 4")
    press(other, "1")
    press(visit(file), "3")  # a second tab of the first page
    expect(tab.locator("#position")).to_have_text("4 of 4")

    expect(tab.locator("#accept")).to_be_hidden()
    press(tab, "Enter", "ArrowLeft", "1", "2")
    assert labels(download(tab, tmp_path / "saved.csv")) == ["dog", "eel", "cat", "dog"]


def test_digits_have_their_own_keys_and_a_hundred_classes_are_typed(visit, pool, tmp_path):
    tab = visit(write(pool, [*"0123456789", "10"], [""] * 3))
    tab.keyboard.type("01\n10\n")
    assert labels(download(tab, tmp_path / "digits.csv")) == ["0", "1", "10"]

    birds = [f"{x} {y}" for x in "abcdefghij" for y in "klmnopqrst"] + ["crow", "crowned crane"]
    tab = visit(write(pool, birds, [""] * 5))
    tab.keyboard.type("jt\ncrow\nane\n\ncro")
    press(tab, "ArrowDown", "Enter")
    enter(tab, "+", "cro")
    expected = ["j t", "crow", "crowned crane", "crowned crane", "cro"]
    assert labels(download(tab, tmp_path / "birds.csv")) == expected


def test_no_new_class_makes_a_table_that_is_refused(visit, pool, tmp_path):
    tab = visit(write(pool, ["cat", "0"], [""] * 3))
    for refused in ["N/A", "?", "Unlabelled", "-1", "'=x", "'x'", "\u200b"]:
        enter(tab, "+", refused)
        expect(tab.locator("#position")).to_have_text("1 of 3")
        press(tab, "Escape")
    for twin in [" Cat. ", "0.0", "cafe\u0301"]:
        enter(tab, "+", twin)
    assert labels(download(tab, tmp_path / "saved.csv")) == ["cat", "0", "café"]

    names = "Straße STRASSE STRAẞE ΟΔΟΣ οδος οδοσ sır sir SİR ｃａｔ c\u200dat cat.. . .. 1 01 1.0"
    names = f"{names} 1,50 +1.5 1. 10 100 1.05 0 -0 00.0 -1 .5 0.5 1, ﬁn fin".split()
    gists = dict(zip(names, tab.evaluate("names => names.map(gist)", names), strict=True))
    for a, b in itertools.combinations(names, 2):
        assert (gists[a] == gists[b]) == (spelling.gist(a) == spelling.gist(b)), (a, b)


def test_classes_that_the_reader_would_doubt_read_back(visit, pool, tmp_path):
    tab = visit(write(pool, ["1.1", "1.10", "NA"], ["NA", "", "", ""]))
    press(tab, "Enter")
    for key, name in [("/", "1.10"), ("+", "1.1"), ("+", "1.10")]:
        enter(tab, key, name)
    assert labels(download(tab, tmp_path / "saved.csv")) == ["NA", "1.10", "1.1", "1.10"]


def test_names_stay_text(visit, save_plain, tmp_path, rows_of):
    known = ["</script><script>alert(1)</script>", "=cmd|x", "__proto__", "<!--", "{{ x }}"]
    typed = ["<img src=x onerror=alert(1)>", '@a,"b"', "constructor", "قطة\u202e"]
    stems = ["<b>", "=cmd", "a'\"", "שלום", os.fsdecode(b"\xff"), "a\nb", "&amp;", "$&", "\\"]
    paths = [save_plain(tmp_path / f"{stem}.png", (n, 0, 0)) for n, stem in enumerate(stems)]
    picks = dict(zip(paths, known + [""] * len(typed), strict=True))
    page.write(sheet.Sheet.of(picks, [], known), tmp_path / "<i>.csv")
    tab = visit(tmp_path / "<i>.html")
    assert tab.title() == "Label <i>.csv"
    expect(tab.locator("#name")).to_have_text("<b>.png")
    expect(tab.locator("#guess")).to_have_text(known[0])
    press(tab, *["Enter"] * len(known))
    for name in typed:
        enter(tab, "+", name)
    tab.reload()
    saved = download(tab, tmp_path / "saved.csv")
    assert set(list_labeled(saved).rows) == set(map(Row, paths, known + typed))
    assert not [cell for row in rows_of(saved) for cell in row if cell[0] in "=+-@"]


def test_a_phone_shows_the_image_and_every_control(visit, pool, tmp_path):
    classes = ["a" * 90, *(f"class {number}" for number in range(99))]
    tab = visit(write(pool, classes, ["class 1"] * 3))
    tab.set_viewport_size({"width": 360, "height": 640})
    for control in ["picture", "accept", "add", "other", "skip", "undo", "save"]:
        expect(tab.locator(f"#{control}")).to_be_in_viewport(ratio=1)
    assert tab.locator("#picture").bounding_box()["height"] > 190
    assert tab.evaluate("document.documentElement.scrollWidth") == 360
    tab.get_by_role("button", name="class 98").click()
    tab.click("#skip", delay=350)
    press(tab, "Enter")  # accepts the guess, and doesn't press the last button again
    assert labels(download(tab, tmp_path / "saved.csv")) == ["class 98", "class 1"]


def test_typing_and_slips_never_answer_for_an_unseen_image(visit, pool, tmp_path):
    tab = visit(write(pool, [], [""] * 6))
    tab.keyboard.type("daisy\ndandelion\n")
    enter(tab, "/", "dandelino")
    enter(tab, "Escape", "")
    tab.keyboard.type("/tulip\n")
    press(tab, "Escape")
    expect(tab.locator("#position")).to_have_text("3 of 6")
    tab.keyboard.type("dandelon\n\n")  # it asks whether the class was meant
    tab.get_by_role("button", name="daisy").dblclick()
    expected = ["daisy", "dandelion", "dandelion", "daisy"]
    assert labels(download(tab, tmp_path / "saved.csv")) == expected
    assert "has saved" not in tab.locator("#saved").inner_text()


def test_enter_does_what_the_screen_says(visit, pool, tmp_path):
    tab = visit(write(pool, ["cat", "dog"], ["cat"] * 2))
    press(tab, "2", "ArrowLeft")
    expect(tab.locator("#guess")).to_have_text("dog")
    press(tab, "Enter")
    tab.focus("#skip")
    expect(tab.locator("#accept kbd")).to_be_hidden()
    assert labels(download(tab, tmp_path / "saved.csv")) == ["dog"]


def test_classes_keep_their_keys_from_round_to_round(visit, pool, tmp_path):
    earlier = {}
    for number, keys in enumerate(["zebra\nmole\n1", "ant\n21", ""]):
        rm.suggest(pool, f"{number}.csv", 3, backbone="", **earlier)
        tab = visit(f"{number}.html")
        tab.keyboard.type(keys, delay=20)
        earlier = {"labeled": download(tab, tmp_path / f"saved{number}.csv")}
    expect(tab.locator("#classes button")).to_have_text(["1zebra", "2mole", "3ant"])


def test_earlier_answers_are_reviewed_renamed_merged_and_removed(visit, pool, tmp_path):
    names = ["cat", "cat", "kitten", "dog", "junk"]
    known = [Row(pool / f"{n}.png", name) for n, name in enumerate(names, 10)]
    tab = visit(write(pool, list(dict.fromkeys(names)), ["dog"], known))
    tab.click("#to-review")

    def use(name, tool):
        tab.locator("article", has_text=f"{name} ·").get_by_role("button", name=tool).click()

    expect(tab.locator(".tiles img")).to_have_count(5)
    use("kitten", "Merge")
    tab.keyboard.type("c\n")
    use("dog", "Rename")
    tab.keyboard.type("Dog\n")
    use("cat", "Remove")
    press(tab, "Backspace")
    use("junk", "Remove")
    tab.get_by_title("pool/11.png").click()
    tab.keyboard.type("lynx\n")
    tab.click("#to-label")
    press(tab, "Enter")
    assert labels(download(tab, tmp_path / "saved.csv")) == ["Dog", "cat", "lynx", "cat", "Dog"]


@pytest.mark.parametrize("size", [(375, 553), (667, 331)])
def test_a_small_screen_shows_six_classes(size, visit, pool):
    classes = ["cardboard", "glass", "metal", "paper", "plastic", "trash"]
    tab = visit(write(pool, classes, ["glass"]))
    tab.set_viewport_size(dict(zip(("width", "height"), size, strict=True)))
    for control in tab.locator("#picture, #save, #accept, #classes button, #commands button").all():
        expect(control).to_be_in_viewport(ratio=1)
