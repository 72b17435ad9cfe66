"""Checkpoints: one .npz of the whole training state each, with no pickled object."""

import dataclasses
import json
import re
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np

from remixmatch_tf.networks.classifier import Classifier
from remixmatch_tf.runs import migrate
from remixmatch_tf.support import files
from remixmatch_tf.support.errors import UserError

FORMAT = 2
BEST = "best.npz"
"""The weights that did best on the validation images, without what only training needs."""

_FOR_EXPORT = "for_export/"
_NAME = re.compile(r"model\.ckpt-([0-9]+)\.npz")


class DamagedCheckpointError(UserError):
    """A checkpoint cannot be read, though an earlier one may be."""


@dataclasses.dataclass(frozen=True)
class Checkpoint:
    """The state of a training after some update, and how far the run had got."""

    state: Mapping[str, np.ndarray]
    step: int
    """Labelled images seen."""
    seconds: float
    """Time spent training, over all starts."""
    for_export: Mapping[str, np.ndarray] = dataclasses.field(default_factory=dict)
    """What the export takes in place of averages in the state that still lag behind training."""

    def exported(self) -> "Checkpoint":
        """With the state of the model that is exported, from which training cannot go on."""
        return Checkpoint({**self.state, **self.for_export}, self.step, self.seconds)

    def for_classifier(self, classifier: Classifier) -> "Checkpoint":
        """With its state in the layout that this classifier reads."""
        return dataclasses.replace(self, state=migrate.state_for(classifier, self.state))

    def calibrated(self, temperature: float | None) -> "Checkpoint":
        """With its logits divided by this temperature, if one is given."""
        if temperature is None:
            return self
        state = {**self.state, "temperature": np.array(temperature, np.float32)}
        return dataclasses.replace(self, state=state)

    def check_fits(self, expected: Mapping[str, np.ndarray], remedy: str) -> None:
        for name, array in expected.items():
            found = self.state[name].shape if name in self.state else "nothing"
            if found != array.shape:
                raise UserError(
                    f"The checkpoint at step {self.step} is of another model: for {name} it has "
                    f"{found}, not {array.shape}. {remedy}"
                )


def save(folder: Path, checkpoint: Checkpoint, keep: int) -> None:
    """Older checkpoints are removed only once the new one is whole. A `keep` of 0 keeps all."""
    target = folder / f"model.ckpt-{checkpoint.step:08d}.npz"
    write(target, checkpoint)
    # Any later ones are damaged, or the run would have resumed from them.
    paths = listing(folder)
    for path in paths[: paths.index(target) + 1][:-keep]:
        path.unlink()


def write(target: Path, checkpoint: Checkpoint) -> None:
    header = {"format": FORMAT, "step": checkpoint.step, "seconds": checkpoint.seconds}
    arrays = {**checkpoint.state, "header": np.array(json.dumps(header))}
    arrays |= {_FOR_EXPORT + name: array for name, array in checkpoint.for_export.items()}
    with files.staged(target) as draft, draft.open("wb") as file:
        np.savez(file, allow_pickle=False, **arrays)


def best(folder: Path) -> Checkpoint | None:
    try:
        return load(folder / BEST) if (folder / BEST).exists() else None
    except DamagedCheckpointError as error:
        raise UserError(f"{error} Restore it, or delete it to use later weights.") from error


def listing(folder: Path) -> list[Path]:
    """Oldest first."""
    found = [(_NAME.fullmatch(path.name), path) for path in folder.glob("model.ckpt-*")]
    return [path for _, path in sorted((int(match[1]), path) for match, path in found if match)]


def load(path: Path) -> Checkpoint:
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
            state = dict(archive)
        header = json.loads(str(state.pop("header")))
        version, step, seconds = header["format"], header["step"], header["seconds"]
    except files.DAMAGED as error:
        raise DamagedCheckpointError(
            f"{path} is damaged, or is not a checkpoint of remixmatch-tf."
        ) from error
    if version > FORMAT:
        raise UserError(f"{path} was written by a later version. Upgrade remixmatch-tf.")
    names = [name for name in state if name.startswith(_FOR_EXPORT)]
    for_export = {name.removeprefix(_FOR_EXPORT): state.pop(name) for name in names}
    return Checkpoint(state, step, seconds, for_export)


def newest(folder: Path, warn: Callable[[str], None]) -> Checkpoint | None:
    """The latest checkpoint that can be read; None if there never was one."""
    paths = listing(folder)
    for path in reversed(paths):
        try:
            return load(path)
        except DamagedCheckpointError as error:
            if path == paths[0]:
                raise UserError(
                    f"No checkpoint in {folder} can be read. Restore one from a backup, or "
                    "start again in another --run_dir."
                ) from error
            warn(f"{error} Using the one before.")
    return None
