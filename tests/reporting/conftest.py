import itertools
import json

import pytest

DEFAULTS = {"K": 1, "w_rot": 0.5, "use_xe": True, "w_match": 1.5, "lr": 0.002, "flip": True}
DEFAULTS |= {"optimizer": "adam", "strong": "cta", "seed": 0, "rerun": ""}


@pytest.fixture
def write_run(tmp_path):
    """Writes a run with one report an update. `tests` is one accuracy or a list of them."""
    numbers = itertools.count()

    def write(tests, dataset="digits.1@40-1", algorithm="remixmatch", updates=None, **given):
        tests = tests if isinstance(tests, list) else [tests]
        folder = tmp_path / "deep" / f"run{next(numbers):03}"
        (folder / "stats").mkdir(parents=True)
        record = {
            "format": 1,
            "settings": {"algorithm": algorithm, "dataset": dataset, **DEFAULTS, **given},
            "changed": [name for name, value in given.items() if value != DEFAULTS.get(name)],
            "updates": updates or len(tests),
            "locations": {},
            "data_fingerprint": "data",
            "image_shape": [8, 8, 1],
            "class_names": ["a", "b"],
            "heads": {},
        }
        reports = [
            {"step": 1024 * n, "updates": n, "seconds": 3.0 * n, "test": test}
            for n, test in enumerate(tests, start=1)
        ]
        (folder / "run.json").write_text(json.dumps(record))
        (folder / "stats/history.json").write_text(json.dumps({"format": 1, "reports": reports}))
        return folder

    return write
