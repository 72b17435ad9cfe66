"""Updates that the authors' programs and USB computed. See tests/golden/tails/README.md."""

import pytest
from algorithms.peer import assert_replays

from remixmatch_tf.algorithms import (
    ABC,
    AdaMatch,
    DebiasPL,
    FlexMatch,
    FreeMatch,
    IOMatch,
    SimPro,
    SoftMatch,
)

SHARED = {"uratio": 2, "wu": 1.5}
IOMATCH = {**SHARED, "confidence": 0.7, "w_ova": 0.8, "w_open": 1.2}
FREEMATCH = {**SHARED, "tracking": 0.4, "w_fair": 0.1}
RECORDED = {
    "simpro": SimPro(
        uratio=2, confidence=0.8, adjustment=2, periods=3, shortest_period=1, tracking=0.6
    ),
    "abc": ABC(),
    "debiaspl": DebiasPL(**SHARED, confidence=0.8, tracking=0.7),
    "iomatch": IOMatch(**IOMATCH),
    "iomatch_aligned": IOMatch(**IOMATCH, window=3),
    "flexmatch": FlexMatch(**SHARED, confidence=0.8),
    "flexmatch_no_warmup": FlexMatch(**SHARED, confidence=0.8, threshold_warmup=False),
    "freematch": FreeMatch(**FREEMATCH),
    "freematch_quantile": FreeMatch(**FREEMATCH, use_quantile=True, threshold_cap=0.95),
    "softmatch": SoftMatch(**SHARED, tracking=0.4),
    "adamatch": AdaMatch(**SHARED, tracking=0.4),
}


@pytest.mark.parametrize("name", RECORDED)
def test_it_computes_what_the_other_program_did(name, golden):
    assert_replays(RECORDED[name], golden / "tails" / f"{name}.npz")
