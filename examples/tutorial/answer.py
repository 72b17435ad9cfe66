"""Stands in for you in the tutorial: `python answer.py TABLE` fills in its empty labels."""

import csv
import json
import sys
from pathlib import Path


def main() -> None:
    table, answers = Path(sys.argv[1]), json.loads(Path("answers.json").read_text())
    rows = list(csv.DictReader(table.read_text(encoding="utf-8-sig").splitlines()))
    for row in rows:
        row["label"] = row["label"] or answers[Path(row["path"]).name]
        if not row["label"]:
            row["role"] = "other"
    with table.open("w", encoding="utf-8-sig", newline="") as stream:
        writer = csv.DictWriter(stream, ["path", "label", "role"])
        writer.writeheader()
        writer.writerows(rows)


if __name__ == "__main__":
    main()
