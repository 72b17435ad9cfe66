"""When `predict` and `evaluate` let a model give no label."""

import dataclasses
import numbers
from collections.abc import Mapping

import numpy as np

from remixmatch_tf.serving.predictor import Predictor
from remixmatch_tf.support.errors import UserError


@dataclasses.dataclass(frozen=True)
class Abstention:
    """The least confidence and the least familiarity at which an image gets a label."""

    below: float = 0.0
    unfamiliar: float | None = None
    """Unless this is 0, an image that the model has not `accepted` gets no label either."""

    def check(self, predictor: Predictor) -> None:
        for name, value in {"below": self.below, "unfamiliar": self.unfamiliar or 0}.items():
            if not isinstance(value, numbers.Real) or not 0 <= float(value) <= 1:
                raise UserError(f"--abstain_{name}={value} is not a probability. Give 0 to 1.")
        if self.unfamiliar:
            predictor.check_has_familiarity()

    def is_beyond(self, outputs: Mapping[str, np.ndarray]) -> np.ndarray:
        if self.unfamiliar == 0 or "accepted" not in outputs:
            return np.zeros(len(outputs["probabilities"]), bool)
        return ~outputs["accepted"]

    def is_unfamiliar(self, outputs: Mapping[str, np.ndarray]) -> np.ndarray:
        if not self.unfamiliar:
            return self.is_beyond(outputs)
        return self.is_beyond(outputs) | (outputs["familiarity"] < self.unfamiliar)

    def refuses(self, outputs: Mapping[str, np.ndarray]) -> np.ndarray:
        return self.is_unfamiliar(outputs) | (outputs["probabilities"].max(1) < self.below)


BY_DEFAULT = Abstention()
NEVER = Abstention(unfamiliar=0)
