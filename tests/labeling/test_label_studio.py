"""Label Studio's tasks and exports. tests/golden/README.md says how the real ones were made."""

import json
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest

import remixmatch_tf as rm
from remixmatch_tf.tables.listing import list_labeled, list_pool

ODD = "café 50%+&#"
IN_EVERY_EXPORT = {
    "accepted": ("cat", ""),
    ODD: ('$5 <"note">', ""),
    "typed": ("eel", ""),
    "ticked": ("", "skip"),
    "tied": ("", ""),
    "outvoted": ("dog", ""),
    "audited": ("dog", "audit"),
    "earlier": ("dog", ""),
    "earlier audit": ("cat", "audit"),
    "earlier skip": ("", "skip"),
}
IN_SOME = {"cancelled": ("", "skip"), "untouched": ("", ""), "waiting": ("", "audit")}


@pytest.fixture(autouse=True)
def default_root(monkeypatch):
    for prefix in ("LABEL_STUDIO_", ""):
        monkeypatch.delenv(f"{prefix}LOCAL_FILES_DOCUMENT_ROOT", raising=False)


@pytest.fixture
def project(tmp_path, golden, save_plain):
    """The real exports, beside their images, in a folder that Label Studio called otherwise."""
    folder = shutil.copytree(golden / "label_studio", tmp_path / "moved")
    for number, name in enumerate(IN_EVERY_EXPORT | IN_SOME):
        save_plain(folder / f"pool/{name}.png", (number, 0, 0))
    return folder


def read(export):
    listing = list_labeled(Path(export))
    rows = [*listing.rows, *listing.audit, *listing.with_role("skip", "other")]
    found = {x.path: (x.label, x.role) for x in rows} | dict.fromkeys(
        listing.without_label, ("", "")
    )
    assert all(path.is_file() for path in found)
    return {path.stem: answer for path, answer in found.items()}


def saved(tasks, file="export.json"):
    Path(file).parent.mkdir(exist_ok=True)
    Path(file).write_text(tasks if isinstance(tasks, str) else json.dumps(tasks))
    return Path(file)


def annotation(*choices, **fields):
    return {
        "result": [{"from_name": "kind", "type": "choices", "value": {"choices": choices}}],
        **fields,
    }


@pytest.mark.parametrize(
    ("export", "also"),
    [
        ("export.json", ["cancelled"]),
        ("export_min.json", []),
        ("export.csv", []),
        ("export_all.csv", ["untouched", "waiting"]),
    ],
)
def test_real_exports(project, export, also, capsys):
    assert read(project / export) == IN_EVERY_EXPORT | {name: IN_SOME[name] for name in also}
    notes = capsys.readouterr().err
    assert "disagree on 2 images" in notes
    assert "cat, dog; left without a label" in notes
    assert ("lacks 1 of the audit's 3 images" in notes) == ("waiting" not in also)


def test_a_real_export_trains_and_carries_over(project, tmp_path, rows_of):
    options = {"labeled": project / "export.json", "cache_dir": tmp_path / "cache"}
    data = rm.load_data(unlabeled=project / "pool", labeled_in_pool=False, **options)
    assert [path.stem for path in data.paths["unlabeled"]] == ["tied", "untouched", "waiting"]
    assert data.audit.names == ("dog", "cat")
    rm.suggest(project / "pool", project / "next.csv", 3, backbone="", **options)
    assert ("pool/cancelled.png", "", "skip") in rows_of(project / "next.csv")


def test_a_csv_that_a_spreadsheet_saved_again(project):
    text = (project / "export.csv").read_text(encoding="utf-8")
    (project / "excel.csv").write_text(text.replace(",", ";"), encoding="utf-8-sig")
    assert read(project / "excel.csv") == IN_EVERY_EXPORT


@pytest.mark.parametrize("export", ["uploads.csv", "uploads.json"])
def test_real_uploads_are_found_by_name_if_it_is_unambiguous(project, export, save_plain):
    expected = {"accepted": ("cat", ""), ODD: ("dog", "")}
    shutil.copy(project / "pool/accepted.png", project / "accepted.png")
    assert read(project / export) == expected
    save_plain(project / "accepted.png", (0, 99, 0))
    with pytest.raises(rm.UserError, match=r"could be .*accepted\.png or .*pool/accepted\.png"):
        read(project / export)
    shutil.rmtree(project / "pool")
    with pytest.raises(rm.UserError, match=r"holds the originals(.|\n)*café_50\.png"):
        read(project / export)


def test_tasks_come_back_as_the_table(command, pool, tmp_path_factory):
    rows = ["0.png,'=a<b>,", "1.png,$5,", "2.png,$5,audit", "3.png,,audit", "4.png,junk,skip"]
    rows.append("5.png,,other")
    saved("\npool/".join(["path,label,role", *rows]), "old.csv")
    flags = ["--images=pool", "--labeled=old.csv", "--backbone=", "--count=2", "--audit=1"]
    assert "Import to_label.tasks.json" in command("suggest", *flags, "--label_studio").out
    choices = ElementTree.parse("to_label.config.xml").findall("Choices[@name='choice']/Choice")
    assert [x.get("alias", x.get("value")) for x in choices] == ["'=a<b>", "$5"]

    expected = read("to_label.csv")
    export = shutil.copy("to_label.tasks.json", tmp_path_factory.mktemp("Downloads"))
    assert read(export) == expected


@pytest.mark.parametrize("has_root", [False, True])
def test_an_export_of_local_files_is_read_from_any_folder(
    pool, tmp_path_factory, monkeypatch, has_root
):
    if has_root:
        monkeypatch.setenv("LABEL_STUDIO_LOCAL_FILES_DOCUMENT_ROOT", str(pool.parent))
    address = f"/data/local-files/?d={pool.relative_to(pool.parent if has_root else '/')}/1.png"
    monkeypatch.chdir(tmp_path_factory.mktemp("Downloads"))
    assert read(saved([{"image": address, "choice": "cat"}])) == {"1": ("cat", "")}


@pytest.mark.parametrize(
    "address",
    [
        "pool/1.png",
        "/data/local-files/?d=pool%2F1.png",
        "/data/local-files?d=pool%5C1.png",
        "http://localhost:8080/data/local-files/?d=mounted/pool/1.png",
        "s3://bucket/pool/1.png",
        "https://example.com/photos/pool/1.png?signature=a",
        "upload/7/0a1b2c3d-1.png",
    ],
)
def test_addresses_lead_to_the_file(pool, address):
    export = saved([{"photo": address, "id": 1, "kind": 3}])
    assert read(export) == {"1": ("3", "")}
    assert [path.resolve() for path in list_pool(export)] == [pool / "1.png"]


def test_a_missing_file_is_not_taken_for_its_namesake(pool):
    tasks = [{"image": f"/data/local-files/?d={x}/1.png", "choice": x} for x in ("pool", "gone")]
    assert list_labeled(saved(tasks)).paths == [pool / "1.png", pool.parent / "gone/1.png"]


def test_how_annotations_are_weighed(pool):
    skip = annotation("cat", was_cancelled=True)
    comment = {"result": [{"from_name": "notes", "type": "textarea", "value": {"text": ["dim"]}}]}
    cases = [
        ([annotation("cat"), annotation("cat"), annotation("dog", ground_truth=True)], ("dog", "")),
        ([skip, skip, annotation("dog")], ("dog", "")),
        ([skip], ("", "skip")),
        ([comment], ("", "")),
        ([], ("", "")),
    ]
    tasks = [
        {"data": {"image": f"pool/{n}.png"}, "annotations": x, "predictions": [annotation("eel")]}
        for n, (x, _) in enumerate(cases)
    ]
    assert read(saved(tasks)) == {str(n): answer for n, (_, answer) in enumerate(cases)}


def test_other_data_is_never_the_class(pool):
    tasks = [{"image": f"pool/{n}.png", "camera": "north"} for n in range(2)]
    assert read(saved([tasks[0] | {"choice": "cat"}, tasks[1]])) == {
        "0": ("cat", ""),
        "1": ("", ""),
    }


@pytest.mark.parametrize(
    ("tasks", "message"),
    [
        ("[]", "has no tasks"),
        ('[{"image": "pool/0.png", "cho', "not valid JSON"),
        ({"images": [], "annotations": []}, "not a list of Label Studio's tasks"),
        ([{"id": 7, "data": {"text": "hello"}}], "task 7: it must have one image"),
        ([{"data": {"image": "pool/0.png"}, "annotations": [3]}], "not as Label Studio writes"),
        ([{"data": {"image": "pool/0.png"}}], "has no labels"),
        ([{"image": "pool/0.png", "label": {"choices": ["a", "b"]}}], "not one class"),
        ([{"image": "pool/0.png", "label": [{"x": 1, "rectanglelabels": ["a"]}]}], "not one class"),
        ('annotation_id,image,label\n1,pool/0.png,"[{""x"": 1}]"', "not one class"),
        ([{"image": "pool/0.png", "kind": "a", "light": "b"}], "could be kind or light"),
        ([{"image": f"pool/{x}.png", "choice": x} for x in "aA"], "task 2: 'A' is nearly 'a'"),
        ([{"image": "/data/local-files/?d=far/x.png", "choice": "a"}], "DOCUMENT_ROOT"),
    ],
)
def test_what_cannot_be_read_gets_a_message(pool, tasks, message):
    with pytest.raises(rm.UserError, match=message):
        read(saved(tasks))
