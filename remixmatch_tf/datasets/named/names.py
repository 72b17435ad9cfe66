"""The value of --dataset, and what can be told from it without any data."""

import dataclasses
import re

from remixmatch_tf.support.errors import UserError

_NUMBER = "[0-9]{1,18}"
_NAME = re.compile(
    rf"(?P<set>[^@]+?)(\.(?P<seed>{_NUMBER})@(?P<labels>{_NUMBER}))?-(?P<valid>{_NUMBER})"
)
_SEEDS = 2**32  # all that NumPy's RandomState takes

_CHARACTERS = re.compile(
    r"mnist|svhn|omniglot|cmaterdb|(?<![a-z])(digit|letter)s?(?![a-z])", re.IGNORECASE
)
_ORIGINAL_SHIFTS = {"cifar10": 4, "cifar100": 4, "svhn": 4, "svhn_noextra": 4, "stl10": 12}


@dataclasses.dataclass(frozen=True)
class DatasetName:
    """A parsed --dataset, of the form `<set>.<seed>@<labels>-<valid>`.

    In the form `<set>-<valid>`, which keeps all labels, `seed` and `labels` are None.
    """

    set: str
    seed: int | None
    labels: int | None
    valid: int

    @classmethod
    def parse(cls, text: str) -> "DatasetName":
        if re.search(r"^[/~]|^[A-Za-z]:/|\\|://|(^|/)\.\.?/|^\.\.?(\.\d+@|-)", text):
            raise UserError(
                f"--dataset={text} is a path, not a name. Give the local folder that holds the "
                "set as --data_dir and the set's name here, as in --dataset=flowers.1@50-1; "
                "or give folders of images as --labeled and --unlabeled."
            )
        match = _NAME.fullmatch(text)
        if not match:
            raise UserError(
                f"--dataset={text} is not of the form <set>.<seed>@<labels>-<valid>, or "
                f"<set>-<valid> for all labels. The numbers are whole, as in cifar10.3@250-5000."
            )
        seed, labels = (int(part) if part else None for part in match.group("seed", "labels"))
        if seed is not None and seed >= _SEEDS:
            raise UserError(f"--dataset={text}: the seed is too large. Keep it below {_SEEDS}.")
        if labels == 0:
            raise UserError(f"--dataset={text} asks for no labels. Ask for one per class or more.")
        return cls(match["set"], seed, labels, int(match["valid"]))

    def __str__(self) -> str:
        split = "" if self.labels is None else f".{self.seed}@{self.labels}"
        return f"{self.set}{split}-{self.valid}"


def weak_defaults(set_name: str) -> tuple[bool, int | None]:
    """Whether to flip, and the largest shift in pixels (None for an eighth of the side)."""
    # A mirrored character is another character or none, but Fashion-MNIST shows clothes.
    flip = "fashion" in set_name.lower() or not _CHARACTERS.search(set_name)
    return flip, _ORIGINAL_SHIFTS.get(set_name)
