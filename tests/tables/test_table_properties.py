"""The first cases of benchmarks/fuzz_tables.py, which says what each property is."""

import pytest
from tiny import ROOT


@pytest.fixture(scope="module")
def fuzz():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(ROOT / "benchmarks")
        yield __import__("fuzz_tables")


@pytest.mark.parametrize(
    "name", ["saved_forms_agree", "own_tables_read_back", "damage_gets_rows_or_a_message"]
)
def test_a_property_holds(fuzz, name, monkeypatch):
    for prefix in ("LABEL_STUDIO_", ""):
        monkeypatch.delenv(f"{prefix}LOCAL_FILES_DOCUMENT_ROOT", raising=False)
    for seed in range(30):
        fuzz.try_case(getattr(fuzz, name), seed)
