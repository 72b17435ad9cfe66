"""The built-in algorithms, by the names that --algorithm takes. Their classes are public."""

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
