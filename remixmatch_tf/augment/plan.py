"""Turns the augmentation flags into a treatment for each view.

`--augment` has the original's notation: fields for the labelled images, view 0 and the other views,
joined by dots.

    x           no augmentation
    m           a random flip
    d           the weak augmentation
    ra, rac     weak, then RandAugment; rac adds a 16-pixel cutout
    racM        rac with magnitudes from 1 to M − 1
    rN_M_P      weak, then N ops at magnitude M, then a cutout of P% of the side
    aa, aac     weak, then AutoAugment; aac adds the cutout

A field that names a policy selects it, so no `--strong` is needed. The first field then sets
`--strong_labeled` and the last `--cutout`, unless those flags follow. A later `--strong` of another
kind replaces the policies, and keeps each field's flip and shift. Of three fields, the second gives
only its flip and shift. Of two, the second describes every unlabelled view.
"""

import dataclasses
import re
from collections.abc import Sequence
from typing import ClassVar, Self

from remixmatch_tf.augment.autoaugment import AutoAugment
from remixmatch_tf.augment.ctaugment import VARIANTS, CTAugment
from remixmatch_tf.augment.jitter import Jitter
from remixmatch_tf.augment.ops import RECOLOURINGS
from remixmatch_tf.augment.own_policy import OwnPolicy
from remixmatch_tf.augment.randaugment import RandAugment
from remixmatch_tf.support import own_code
from remixmatch_tf.support.errors import UserError
from remixmatch_tf.support.settings import Settings, setting

Policy = CTAugment | RandAugment | AutoAugment | Jitter | OwnPolicy

_WEAK_FIELDS = ("x", "m", "d")
_CUTOUT_PIXELS = 16  # the original's rac and aac, at any image size
_MOST_OPS = 16


@dataclasses.dataclass(frozen=True)
class Treatment:
    """The augmentation of one view. Its steps apply in the order of the fields."""

    flip: bool = False
    shift: int = 0
    policy: Policy | None = None
    cutout: bool = False
    """Whether CTAugment's final cutout follows. The other policies include their own."""
    grey: float = 0.0
    """The share of images made grey."""
    wrap: bool = False
    """Whether the shift wraps around."""

    def __repr__(self) -> str:
        """It names stored caches, which add `grey` themselves."""
        steps = f"flip={self.flip}, shift={self.shift}, policy={self.policy}, cutout={self.cutout}"
        return f"Treatment({steps}{', wrap=True' if self.wrap else ''})"

    @property
    def is_strong(self) -> bool:
        return bool(self.policy or self.cutout)


@dataclasses.dataclass(frozen=True)
class Plan:
    """The treatment of the labelled images, and that of each view of the unlabelled ones."""

    labeled: Treatment
    views: tuple[Treatment, ...]
    crop: int = 0
    """The side of a random crop that comes first, and that an image's views share."""
    labeled_views: tuple[Treatment, ...] = ()
    """Further views of the labelled images."""

    @property
    def cta(self) -> CTAugment | None:
        """The policy that learns its rates, if any view has one."""
        policies = (each.policy for each in (self.labeled, *self.views, *self.labeled_views))
        return next((each for each in policies if isinstance(each, CTAugment)), None)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Augmentation(Settings):
    """The settings that decide how images are augmented."""

    heading: ClassVar[str] = "Augmentation"

    augment: str = setting(
        "d.d.d",
        "Augmentation of the labelled images, the first view and the other views, joined by "
        "dots. Each is x, m, d, ra, rac, racM, rN_M_P, aa or aac.",
    )
    strong: str = setting(
        "none",
        "The policy that augments strong views.",
        choices=("cta", "randaugment", "autoaugment", "none"),
        own="FILE.py:function",
    )
    strong_labeled: bool = setting(True, "Apply the strong policy to labelled images too.")
    anchoring: str = setting(
        "weak.strong",
        "Strength of the first unlabelled view, then of the others.",
        choices=("weak.strong", "weak.weak", "strong.weak", "strong.strong"),
    )
    cutout: bool = setting(False, "Blank out a random square of each strong view.")
    flip: bool | None = setting(
        None, "Mirror images at random. By default, only named data sets are, apart from digits."
    )
    color_ops: bool | None = setting(
        None,
        "Let strong views change colour, brightness and contrast. For your own images it is off, "
        "unless you give --grey.",
    )
    grey: float = setting(
        0.0, "Make this share of the labelled images and strong views grey.", at_least=0, at_most=1
    )
    shift: int | None = setting(
        None,
        "Shift images at random by up to this many pixels. The default is an eighth of the side.",
        at_least=0,
        at_most=1024,
    )
    wrap: bool = setting(
        False,
        "Bring what a shift moves out at one edge back in at the other, so that nothing is lost. "
        "For your own images it is on.",
    )
    crop: int = setting(
        0,
        "Train on random crops, resized to this side, instead of shifts. 0 turns it off.",
        at_least=0,
    )
    cta_variant: str = setting(
        "remixmatch", "Which code release or paper CTAugment follows.", choices=VARIANTS
    )
    adepth: int = setting(
        2,
        "Number of operations that CTAugment applies to each image.",
        at_least=0,
        at_most=_MOST_OPS,
    )
    ath: float = setting(
        0.8,
        "CTAugment drops an operation's strengths that score below this.",
        at_least=0,
        at_most=1,
    )
    adecay: float = setting(
        0.99,
        "Decay of the moving average by which CTAugment scores each strength.",
        at_least=0,
        below=1,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        named_policies(self.augment)

    def fitted(self, flip: bool, shift: int) -> Self:
        """Returns a copy with the data set's flip and shift, unless the flags set them."""
        return dataclasses.replace(
            self,
            flip=flip if self.flip is None else self.flip,
            shift=shift if self.shift is None else self.shift,
        )

    def plan(
        self,
        views: int,
        set_name: str = "",
        noised: bool = False,
        *,
        strengths: Sequence[str] = (),
        labeled_views: Sequence[str] = (),
    ) -> Plan:
        """Returns the treatments for an algorithm with this many views of each unlabelled image.

        `noised` gives the labelled images a strong policy, whatever the flags. `strengths` replaces
        --anchoring with "weak", "strong" or "jitter" for each view, and `labeled_views` has one of
        those words for each further view of the labelled images.
        """
        fields = self.augment.split(".")
        table = "svhn" if "svhn" in set_name else "cifar10"
        named = named_policies(self.augment, table)
        first, others = self.anchoring.split(".")
        weak = [self._weak(field) for field in fields]

        for_labeled: Policy | None
        if self.strong in map(family, filter(None, named)):
            for_labeled = named[0] or _with_cutout(named[-1], False)
            strong = Treatment(policy=_with_cutout(named[-1], self.cutout))
            # Of two fields, the second describes every view, the first view included.
            first = "strong" if len(fields) == 2 else first
        else:
            for_labeled = self._default_policy(table, cutout=False)
            strong = Treatment(
                policy=self._default_policy(table, self.cutout),
                cutout=self.cutout and self.strong in ("cta", "none"),
            )
        grey = 0.0 if self.color_ops is False else self.grey
        strong = dataclasses.replace(strong, grey=grey)
        labeled = dataclasses.replace(
            weak[0], policy=for_labeled if self.strong_labeled else None, grey=grey
        )
        if noised:
            labeled = dataclasses.replace(labeled, policy=for_labeled or RandAugment())

        def view(base: Treatment, strength: str) -> Treatment:
            if strength == "jitter":
                return Treatment(base.flip, policy=Jitter())  # its crop stands in for the shift
            if strength == "strong":
                return dataclasses.replace(strong, flip=base.flip, shift=base.shift, wrap=base.wrap)
            return base

        strengths = strengths or [others if number else first for number in range(views)]
        unlabeled = [view(weak[-1] if n else weak[1], each) for n, each in enumerate(strengths)]
        further = [view(weak[0], each) for each in labeled_views]
        return Plan(
            self._allowed(labeled),
            tuple(map(self._allowed, unlabeled)),
            self.crop,
            tuple(map(self._allowed, further)),
        )

    def cautions(self, views: int, strengths: Sequence[str] = ()) -> list[str]:
        """Lists what the flags seem to ask for, but the plan leaves out."""
        fields, plan, found = self.augment.split("."), self.plan(views, strengths=strengths), []
        if len(fields) == 3 and fields[1] not in _WEAK_FIELDS:
            found.append(f"In --augment={self.augment}, view 0 gets only the flip and shift.")
        is_meant = self.strong != "none" and self.anchoring != "weak.weak"
        if is_meant and views and not any(view.is_strong for view in plan.views):
            found.append(f"With --augment={self.augment}, no unlabelled view gets {self.strong}.")
        return found

    def _allowed(self, treatment: Treatment) -> Treatment:
        if self.color_ops is not False or treatment.policy is None:
            return treatment
        policy = dataclasses.replace(treatment.policy, idle=RECOLOURINGS)
        return dataclasses.replace(treatment, policy=policy)

    def _weak(self, field: str) -> Treatment:
        if field in ("x", "m"):
            return Treatment(flip=field == "m")
        return Treatment(bool(self.flip), self.shift or 0, wrap=self.wrap)

    def _default_policy(self, table: str, cutout: bool) -> Policy | None:
        if own_code.is_source(self.strong):
            return OwnPolicy.of(self.strong, cutout)
        if self.strong == "cta" and self.adepth:
            return CTAugment(self.adepth, self.ath, self.adecay, self.cta_variant)
        field = {"randaugment": "ra", "autoaugment": "aa"}.get(self.strong)
        if field is None:
            return None
        return _policy(f"{field}c" if cutout else field, table)


def named_policies(augment: str, table: str = "cifar10") -> list[RandAugment | AutoAugment | None]:
    """Returns the policy that each field of --augment names, if any."""
    fields = augment.split(".")
    if len(fields) not in (2, 3):
        raise UserError(
            f"--augment={augment}: give two or three fields with dots between, such as d.d.rac."
        )
    named = [None if field in _WEAK_FIELDS else _policy(field, table) for field in fields]
    # The middle one of three gives only its flip and shift, as in the original.
    return named if len(fields) == 2 else [named[0], None, named[2]]


def family(policy: RandAugment | AutoAugment) -> str:
    """Returns the policy's name as a value of --strong."""
    return "randaugment" if isinstance(policy, RandAugment) else "autoaugment"


def implied_flags(augment: str) -> dict[str, str | bool]:
    """Returns the values of other flags that go with the policies which --augment names."""
    labeled, *_, last = named_policies(augment)
    if not (policy := last or labeled):
        return {}
    cutout = last != _with_cutout(last, False)
    return {"strong": family(policy), "strong_labeled": bool(labeled), "cutout": cutout}


def _with_cutout(
    policy: RandAugment | AutoAugment | None, wanted: bool
) -> RandAugment | AutoAugment | None:
    if policy is None:
        return None
    bare = dataclasses.replace(policy, cutout_pixels=0)
    if isinstance(bare, RandAugment):
        bare = dataclasses.replace(bare, cutout_percent=0)
    if not wanted:
        return bare
    return policy if policy != bare else dataclasses.replace(bare, cutout_pixels=_CUTOUT_PIXELS)


def _policy(field: str, table: str) -> RandAugment | AutoAugment:
    if field in ("aa", "aac"):
        return AutoAugment(table, _CUTOUT_PIXELS if field == "aac" else 0)
    if field in ("ra", "rac"):
        return RandAugment(cutout_pixels=_CUTOUT_PIXELS if field == "rac" else 0)
    if match := re.fullmatch("rac([0-9]+)", field):
        return RandAugment(magnitudes=(1, int(match[1]) - 1), cutout_pixels=_CUTOUT_PIXELS)
    if match := re.fullmatch("r([0-9]+)_([0-9]+)_([0-9]+)", field):
        count, magnitude, percent = map(int, match.groups())
        if count <= _MOST_OPS and percent <= 100:
            return RandAugment(count, (magnitude, magnitude), 1.0, cutout_percent=percent)
    raise UserError(
        f"--augment has no field {field!r}. Choose from x, m, d, ra, rac, aa, aac, racM (such as "
        f"rac5) and rN_M_P (such as r2_9_50; at most {_MOST_OPS} ops and 100 percent)."
    )
