"""The shape that images are decoded to, and the flags that choose it."""

from remixmatch_tf.support.errors import UserError

Shape = tuple[int, int, int]
"""Height, width and channels."""


def check_shape_flags(image_size: int, channels: int) -> None:
    if image_size < 0:
        raise UserError(f"--image_size={image_size} is negative. Give a side in pixels, or 0.")
    if channels not in (0, 1, 3):
        raise UserError(f"--channels={channels} is not possible. Give 1 (grey), 3 (colour) or 0.")
