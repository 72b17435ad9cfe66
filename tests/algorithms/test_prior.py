import pytest

from remixmatch_tf.config.defaults import configure
from remixmatch_tf.support.errors import UserError

CLASSES = ("1", "10", "2", "tench, a=b")


def resolved(prior, algorithm="remixmatch", **flags):
    told = []
    config = configure(algorithm, {"p_unlabeled": prior, **flags})
    return config.for_classes(CLASSES, told.append).algorithm.p_unlabeled, told


@pytest.mark.parametrize(
    "prior", ["4,0,3,1", "1=4,2=3,10=0,tench, a=b=1", "tench, a=b: 1, 2: 3, 1: 4, 10: 0"]
)
def test_weights_go_by_name_or_by_order_and_the_result_is_told(prior):
    line = (
        "--p_unlabeled expects this pool, in class order: 1 50%, 10 0%, 2 37.5%, tench, a=b 12.5%."
    )
    assert resolved(prior) == resolved(prior, "fixmatch", align=True) == ("4,0,3,1", [line])


@pytest.mark.parametrize(
    ("prior", "message"),
    [
        ("1,2", "has 2 weights.*in order: 1, 10, 2, tench"),
        ("1=1,2=1", "no weight for 10, tench"),
        ("tench=1", "'tench', which is no class"),
        ("1=1,1=2", "names a class twice"),
        ("1=1,2", "one weight per class"),
        ("1=-1,2=3", "none negative"),
    ],
)
def test_a_mistake_is_named(prior, message):
    with pytest.raises(UserError, match=message):
        resolved(prior)


def test_nothing_is_told_if_no_weight_is_used():
    assert resolved("labels") == ("labels", [])
    assert resolved("1,2", "fixmatch") == ("1,2", [])
