"""Imports point down the list of packages in docs/architecture.md."""

import ast
import graphlib

import pytest
from tiny import ROOT

PACKAGE = ROOT / "remixmatch_tf"
LAYERS = [
    {"__main__"},
    {"cli"},
    {"api"},
    {"resolver", "labeling"},
    {"job"},
    {"photos"},
    {"judging"},
    {"serving", "reporting"},
    {"training"},
    {"runs"},
    {"config"},
    {"algorithms"},
    {"backbones", "graph", "optim", "losses"},
    {"networks"},
    {"augment"},
    {"datasets"},
    {"tables"},
    {"images"},
    {"support"},
]
DEPTHS = {name: depth for depth, names in enumerate(LAYERS) for name in names}
MODULES = sorted(set(PACKAGE.rglob("*.py")) - {PACKAGE / "__init__.py"})


def imported(path):
    """The dotted names that a file imports, anywhere in it."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def test_imports_point_down():
    upward = []
    for path in MODULES:
        own = path.relative_to(PACKAGE).with_suffix("").parts[0]
        others = {x.split(".")[1] for x in imported(path) if x.startswith("remixmatch_tf.")} - {own}
        for other in others:
            if DEPTHS[other] <= DEPTHS[own]:
                upward.append(f"{path.relative_to(PACKAGE)} imports {other}")
    assert not upward


def test_no_files_import_each_other_in_a_circle():
    paths = {".".join(path.relative_to(ROOT).with_suffix("").parts): path for path in MODULES}
    needs = {
        name: {x if x in paths else x.rpartition(".")[0] for x in imported(path)}
        for name, path in paths.items()
    }
    assert set(graphlib.TopologicalSorter(needs).static_order()) >= paths.keys()


@pytest.mark.parametrize(
    ("library", "homes"), [("absl", ("cli/",)), ("tqdm", ("support/console.py",))]
)
def test_a_library_for_talking_to_the_user_has_one_home(library, homes):
    users = [x for x in MODULES if any(name.split(".")[0] == library for name in imported(x))]
    assert users
    assert all(path.relative_to(PACKAGE).as_posix().startswith(homes) for path in users), users


def test_a_trainer_knows_no_teacher_and_no_cached_features():
    names = list(imported(PACKAGE / "training/trainer.py"))
    assert not [x for x in names if "teacher" in x or ("feeds" in x and "feeds.base" not in x)]
