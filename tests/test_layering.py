"""Imports point down the list of packages in docs/architecture.md."""

import ast

import pytest
from tiny import ROOT

PACKAGE = ROOT / "remixmatch_tf"
LAYERS = [
    {"__main__"},
    {"cli"},
    {"api"},
    {"job"},
    {"training", "labeling"},
    {"serving", "reporting"},
    {"config"},
    {"pretrained", "runs"},
    {"algorithms"},
    {"optim"},
    {"networks"},
    {"augment"},
    {"data"},
]
DEPTHS = {name: depth for depth, names in enumerate(LAYERS) for name in names}
HELPERS = {path.stem for path in PACKAGE.glob("*.py")} - DEPTHS.keys() - {"__init__"}
MODULES = sorted(set(PACKAGE.rglob("*.py")) - {PACKAGE / "__init__.py"})


def imported(path):
    """The dotted names that a file imports, anywhere in it."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def depth(name):
    return len(LAYERS) if name in HELPERS else DEPTHS[name]


def test_imports_point_down():
    upward = []
    for path in MODULES:
        own = path.relative_to(PACKAGE).with_suffix("").parts[0]
        others = {x.split(".")[1] for x in imported(path) if x.startswith("remixmatch_tf.")} - {own}
        for other in others:
            if depth(other) <= depth(own) and not {own, other} <= HELPERS:
                upward.append(f"{path.relative_to(PACKAGE)} imports {other}")
    assert not upward


@pytest.mark.parametrize(("library", "homes"), [("absl", ("cli/",)), ("tqdm", ("console.py",))])
def test_a_library_for_talking_to_the_user_has_one_home(library, homes):
    users = [x for x in MODULES if any(name.split(".")[0] == library for name in imported(x))]
    assert users
    assert all(path.relative_to(PACKAGE).as_posix().startswith(homes) for path in users), users


def test_a_trainer_knows_no_teacher_and_no_cached_features():
    names = list(imported(PACKAGE / "training/trainer.py"))
    assert not [x for x in names if "teacher" in x or ("feeds" in x and "feeds.base" not in x)]
