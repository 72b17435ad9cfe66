"""STL-10's official folds of labelled images."""

import contextlib
import shutil
from pathlib import Path

import numpy as np

from remixmatch_tf.datasets.named.names import DatasetName
from remixmatch_tf.support.errors import UserError

_FOLD_SIZE = 1000


def folds(name: DatasetName, data_dir: Path, records: int) -> tuple[np.ndarray, ...]:
    """Reads STL-10's official folds from the archive's fold file, which TFDS ignores.

    A copy of that file is kept, so that downloads/ can be deleted.
    """
    file = data_dir / "stl10" / "fold_indices.txt"
    extracted = next(data_dir.glob(f"downloads/extracted/*/stl10_binary/{file.name}"), None)
    if extracted and not file.exists():
        try:
            shutil.copyfile(extracted, file)
        except OSError:  # a shared, read-only --data_dir
            file = extracted
    if name.labels != _FOLD_SIZE:
        return ()
    with contextlib.suppress(OSError, ValueError):
        table = np.loadtxt(file, np.int64, ndmin=2)
        if table.shape[1] == _FOLD_SIZE and 0 <= table.min() <= table.max() < records:
            return tuple(table)
    raise UserError(
        f"--dataset={name} needs STL-10's official folds, but {file} is missing or damaged. "
        "Copy stl10_binary/fold_indices.txt there from the set's stl10_binary.tar.gz."
    )
