"""Tables that come back from a page or from Label Studio, wherever they are saved."""

import base64
import csv
import io
import json
import os
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import remixmatch_tf as rm
from remixmatch_tf.tables.listing import list_labeled


def saved_by_page(page, target, label="red"):
    """The table that the page would save if every answer were `label`."""
    text = Path(page).read_text(encoding="utf-8")
    content = json.loads(re.search(r'application/json">(.*?)</script>', text)[1])
    lines = [["path", "label", "role", *content["otherTitles"]]]
    for row in [x | {"label": label} for x in content["questions"]] + content["settled"]:
        lines.append([row["path"], row["label"], row["role"], *row["others"]])
    target.parent.mkdir(parents=True, exist_ok=True)
    with target.open("w", encoding="utf-8-sig", newline="") as stream:
        csv.writer(stream).writerows(lines)
    return target


def exported(tasks, target, label="red"):
    """Label Studio's export, if every answer were `label`."""
    chosen = {"from_name": "choice", "type": "choices", "value": {"choices": [label]}}
    content = json.loads(Path(tasks).read_text(encoding="utf-8"))
    for task in content:
        if "svg" not in task["data"]["image"][:20]:
            task["annotations"] = [{"result": [chosen]}]
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_text(json.dumps(content))
    return target


@pytest.mark.parametrize(
    ("labeled", "heap", "table"),
    [
        ("home/alice/project/set", "home/alice/project/photos/heap", "home/alice/project"),
        ("home/alice/project/set", "media/alice/disk/heap", "home/alice/project"),
        ("home/alice/older/set", "home/alice/project/heap", "home/alice/project/tables"),
        ("home/alice/set", "mnt/heap", "mnt/heap"),
    ],
)
def test_answers_find_their_images_from_any_folder(
    labeled, heap, table, save_plain, tmp_path, monkeypatch
):
    labeled, heap, table = (tmp_path / path for path in (labeled, heap, table))
    monkeypatch.setenv("HOME", str(tmp_path / "home/alice"))
    monkeypatch.chdir(tmp_path)
    known = save_plain(labeled / "blue/0.png", (0, 0, 200))
    picks = {save_plain(heap / f"{n}.png", (99 * n, 0, 0)) for n in range(2)}
    cache = {"cache_dir": tmp_path / "home/alice/project/cache", "labeled": labeled}
    rm.suggest(heap, table / "t.csv", 2, backbone="", label_studio=True, **cache)
    downloads = tmp_path / "home/alice/Downloads"
    back = [
        saved_by_page(table / "t.html", downloads / "t.csv"),
        exported(table / "t.tasks.json", downloads / "t.json"),
    ]
    for file in (table / "t.html", table / "t.tasks.json", *back):
        assert "alice" not in file.read_text(encoding="utf-8")
    for file in back:
        data = rm.load_data(unlabeled=heap, **cache | {"labeled": file})
        assert set(data.paths["labeled"]) == {known, *picks}


def test_a_table_outlives_its_project_s_move_away_from_the_images(pool, monkeypatch):
    asked = rm.suggest(pool, "project/t.csv", 2, backbone="")
    first, second = Path("project/t.csv").read_text(encoding="utf-8-sig").split()[1:]
    Path("project/t.csv").write_text(f"path,label\n{first}a\n{second}b\n")
    os.renames("project", "deeper/down")
    monkeypatch.chdir("deeper")
    found = rm.load_data(labeled="down/t.csv", unlabeled=pool).paths["labeled"]
    assert [path.resolve() for path in found] == asked


def test_another_tool_s_table_is_not_taken_to_mean_the_pool(pool, tmp_path, monkeypatch):
    (tmp_path / "other").mkdir()
    monkeypatch.chdir("other")
    Path("t.csv").write_text("path,label\npool/0.png,a\npool/1.png,b\n")
    with pytest.raises(rm.UserError, match="--image_root"):
        rm.load_data(labeled="t.csv", unlabeled=pool)


@pytest.mark.parametrize("way", ["table", "page", "Label Studio"])
def test_groups_splits_and_other_columns_carry_over(pool, tmp_path, way):
    rows = [
        ["pool/0.png", "red", "train", "p1", 'dim, "blurred"'],
        ["pool/1.png", "green", "train", "p2", ""],
        ["pool/2.png", "red", "test", "p3", "007"],
        ["pool/3.png", "green", "valid", "p4", ""],
        *([f"pool/{n}.png", "", "unlabeled", f"q{n}", ""] for n in range(4, 30)),
    ]
    with open("old.csv", "w", newline="") as stream:
        csv.writer(stream).writerows([["file", "class", "split", "patient", "note"], *rows])
    asked = rm.suggest(pool, "t.csv", 2, audit=1, labeled="old.csv", backbone="", label_studio=True)
    back = {
        "table": Path("t.csv"),
        "page": saved_by_page("t.html", tmp_path / "saved.csv"),
        "Label Studio": exported("t.tasks.json", tmp_path / "export.json"),
    }[way]
    rm.suggest(pool, "next.csv", 1, labeled=back, backbone="")

    old, new = (
        {x.path.name: x for x in list_labeled(Path(t)).every_row} for t in ("old.csv", "next.csv")
    )
    assert {x: row.group for x, row in new.items()} == {x: row.group for x, row in old.items()}
    for name in ("0.png", "1.png", "2.png", "3.png"):
        assert (new[name], new[name].others) == (old[name], old[name].others)
    assert [new[path.name].role for path in asked] == ["", "", "audit"]
    assert {new[path.name].label for path in asked} == {"" if way == "table" else "red"}
    assert (
        Path("next.csv").read_text("utf-8-sig").startswith("path,label,role,split,patient,note\n")
    )


def test_picks_keep_the_groups_of_a_pool_s_table(pool):
    Path("old.csv").write_text("path,label,patient\npool/0.png,red,p\n")
    Path("pool.csv").write_text("path,group\npool/1.png,q\npool/2.png,r\n")
    rm.suggest("pool.csv", "t.csv", 2, labeled="old.csv", backbone="")
    assert {x.path.stem: x.group for x in list_labeled(Path("t.csv")).every_row} == {
        "0": "p",
        "1": "q",
        "2": "r",
    }


def test_tasks_show_any_format_and_only_what_is_asked(tmp_path, golden, save_plain):
    heap = save_plain(tmp_path / "heap/a.tif", (200, 0, 0)).parent
    Image.fromarray(np.linspace(0, 4095, 64).reshape(8, 8).astype(np.uint16)).save(heap / "b.png")
    shutil.copy(golden / "sideways.heic", heap)
    save_plain(tmp_path / "set/old/c.png", (0, 0, 9))
    options = {"labeled": tmp_path / "set", "cache_dir": tmp_path / "cache", "backbone": ""}
    asked = rm.suggest(heap, tmp_path / "t.csv", 3, label_studio=True, **options)
    *tasks, earlier = json.loads((tmp_path / "t.tasks.json").read_text())
    for task in tasks:
        picture = Image.open(io.BytesIO(base64.b64decode(task["data"]["image"].partition(",")[2])))
        assert picture.format in ("PNG", "JPEG") and np.max(picture) >= 200
    assert "base64" not in earlier["data"]["image"]
    assert list_labeled(exported(tmp_path / "t.tasks.json", tmp_path / "e.json")).paths[:3] == asked
