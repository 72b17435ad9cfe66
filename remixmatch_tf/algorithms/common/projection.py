"""Small heads on the embedding, and the settings of methods that compare images through one."""

import keras

from remixmatch_tf.support.settings import setting


def bank_share_setting() -> float:
    return setting(
        0.1,
        "Share of each guess that comes from similar images in the bank.",
        at_least=0,
        at_most=1,
    )


def similarity_setting(default: float) -> float:
    return setting(default, "Temperature of the similarities between images.", above=0)


def projection_setting(default: int) -> int:
    return setting(
        default, "Width of the vectors by which images are compared.", at_least=1, at_most=16384
    )


def two_layers(width: int, outputs: int, slope: float = 0.0) -> keras.Layer:
    """Makes a head with one hidden layer, which is as wide as the embedding.

    Its weights start as in the authors' PyTorch. The random biases matter: without them a row
    whose hidden units are all off gives the zero vector, which has no direction.
    """

    def dense(units: int) -> keras.Layer:
        kernel, bias = (keras.initializers.RandomUniform(-bound, bound) for _ in range(2))
        return keras.layers.Dense(units, kernel_initializer=kernel, bias_initializer=bias)

    bound = width**-0.5
    return keras.Sequential([dense(width), keras.layers.ReLU(negative_slope=slope), dense(outputs)])
