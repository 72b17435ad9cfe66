"""The built-in algorithms, by the names that --algorithm takes. Their classes are public.

Each class's docstring gives its loss. Names in the equations are flags, and the word after `#` is a
term's TensorBoard tag under `losses/`.

- x and y are the labelled images and their one-hot labels, and uᵢ is view i of the unlabelled ones.
  f gives logits, p = softmax f, and p̄ is p with the averaged weights.
- H(target, logits) is cross-entropy, and MSE is the squared error between probabilities. Both are
  means over the batch, and MSE over the classes too. Targets carry no gradient.
- Each pass is normalised by its own batch. Only the one marked ★ moves BatchNorm's moving
  statistics. "FixMatch's pass" is one pass ★ over x, weak u₀ and strong u₁.
- sharpen(q) is q^(1/T), renormalised. A condition in square brackets is 1 if it holds, or else 0.
- MixUp draws λ from Beta(beta, beta) for each row, and gives the row itself the larger of λ and 1 −
  λ. A prime marks its results, unless stated otherwise. mix(·) mixes a batch with its own reverse.
- r rises linearly from 0 to 1 over `warmup_kimg` × 1,024 labelled images, and ρ does so over the
  share `warmup_pos` of the run.

With `align`, each guess is multiplied by p_data / p_model and renormalised, before any threshold or
sharpening. p_model is a moving average of the guesses, with decay `tracking`, that starts from the
first batch's mean. p_data is `p_unlabeled`, which has no effect without `align`. If that flag is
empty, p_data is the labels' proportions, except in SoftMatch and AdaMatch. For your own images, it
defaults to the labels' proportions in every algorithm.
"""

from remixmatch_tf.algorithms.base import Algorithm
from remixmatch_tf.algorithms.fixmatch import FixMatch
from remixmatch_tf.algorithms.graph import GraphStudent
from remixmatch_tf.algorithms.ict import ICT
from remixmatch_tf.algorithms.later.abc import ABC
from remixmatch_tf.algorithms.later.adamatch import AdaMatch
from remixmatch_tf.algorithms.later.comatch import CoMatch
from remixmatch_tf.algorithms.later.crmatch import CRMatch
from remixmatch_tf.algorithms.later.dash import Dash
from remixmatch_tf.algorithms.later.debiaspl import DebiasPL
from remixmatch_tf.algorithms.later.defixmatch import DeFixMatch
from remixmatch_tf.algorithms.later.flexmatch import FlexMatch
from remixmatch_tf.algorithms.later.freematch import FreeMatch
from remixmatch_tf.algorithms.later.iomatch import IOMatch
from remixmatch_tf.algorithms.later.quickmatch import QuickMatch
from remixmatch_tf.algorithms.later.simmatch import SimMatch
from remixmatch_tf.algorithms.later.simpro import SimPro
from remixmatch_tf.algorithms.later.softmatch import SoftMatch
from remixmatch_tf.algorithms.mean_teacher import MeanTeacher
from remixmatch_tf.algorithms.mixmatch import MixMatch
from remixmatch_tf.algorithms.mixup import Mixup
from remixmatch_tf.algorithms.pi_model import PiModel
from remixmatch_tf.algorithms.pseudo_label import PseudoLabel
from remixmatch_tf.algorithms.remixmatch import ReMixMatch
from remixmatch_tf.algorithms.supervised import Supervised
from remixmatch_tf.algorithms.supervised_mixup import SupervisedMixup
from remixmatch_tf.algorithms.uda import UDA
from remixmatch_tf.algorithms.vat import VAT

ALGORITHMS: dict[str, type[Algorithm]] = {
    "remixmatch": ReMixMatch,
    "mixmatch": MixMatch,
    "fixmatch": FixMatch,
    "uda": UDA,
    "mean_teacher": MeanTeacher,
    "pi_model": PiModel,
    "pseudo_label": PseudoLabel,
    "vat": VAT,
    "ict": ICT,
    "mixup": Mixup,
    "supervised": Supervised,
    "supervised_mixup": SupervisedMixup,
    "flexmatch": FlexMatch,
    "freematch": FreeMatch,
    "softmatch": SoftMatch,
    "adamatch": AdaMatch,
    "comatch": CoMatch,
    "simmatch": SimMatch,
    "crmatch": CRMatch,
    "dash": Dash,
    "defixmatch": DeFixMatch,
    "quickmatch": QuickMatch,
    "graph": GraphStudent,
    "simpro": SimPro,
    "abc": ABC,
    "debiaspl": DebiasPL,
    "iomatch": IOMatch,
}
DEFAULT_ALGORITHM = "remixmatch"
