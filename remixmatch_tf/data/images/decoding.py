"""From encoded files to the network's pixels, in TensorFlow ops that a SavedModel can hold.

`decode` gives the very pixels that `image_files` reads with Pillow, or refuses the file.
"""

import functools
from contextlib import AbstractContextManager

import tensorflow as tf

from remixmatch_tf.data.images import exif
from remixmatch_tf.data.images.file_bytes import FileBytes, find_png_chunk

ImageShape = tuple[int, int, int]

MAX_PIXELS = 120_000_000

# ITU-R 601 in 16-bit fixed point. The sum is exactly one, so grey stored as RGB stays as it is.
_LUMA_WEIGHTS = (19595, 38470, 7471)
_REMEDY = "Save it as PNG or JPEG."


def fit(image: tf.Tensor, shape: ImageShape) -> tf.Tensor:
    """Crops the centre to the proportions of `shape`, converts the colours and resizes.

    Takes one uint8 image or a batch: grey or RGB, with or without alpha, which is laid on white.
    """
    image = tf.convert_to_tensor(image, tf.uint8)
    if image.shape[-3:].as_list() == list(shape):
        return image
    height, width, channels = shape
    recolored = _recolor(_crop_centre(image, height, width), channels)
    resized = tf.image.resize(recolored, (height, width), antialias=True)
    return tf.cast(tf.round(resized), tf.uint8)


def decode(image_bytes: tf.Tensor, shape: ImageShape) -> tf.Tensor:
    """One JPEG, PNG, WebP, GIF or BMP file as upright uint8 pixels of the given shape."""
    file = FileBytes(tf.convert_to_tensor(image_bytes, tf.string))
    signatures = {
        _jpeg: file.has(0, b"\xff\xd8\xff"),
        _png: file.has(0, b"\x89PNG"),
        _webp: file.has(0, b"RIFF") & file.has(8, b"WEBP"),
        _gif: file.has(0, b"GIF8"),
        _bmp: file.has(0, b"BM"),
    }
    matches = tf.stack(list(signatures.values()))
    with _only_if(tf.reduce_any(matches), f"Not a JPEG, PNG, WebP, GIF or BMP file. {_REMEDY}"):
        chosen = tf.argmax(tf.cast(matches, tf.int32), output_type=tf.int32)
    pixels, block = tf.switch_case(chosen, [functools.partial(read, file) for read in signatures])
    pixels.set_shape([None, None, None])
    return fit(exif.upright(pixels, exif.orientation(block)), shape)


def _crop_centre(image: tf.Tensor, height: int, width: int) -> tf.Tensor:
    rows, columns = tf.unstack(tf.shape(image, tf.int64)[-3:-1])
    kept_rows = tf.clip_by_value((columns * height + width // 2) // width, 1, rows)
    kept_columns = tf.clip_by_value((rows * width + height // 2) // height, 1, columns)
    top, left = (rows - kept_rows) // 2, (columns - kept_columns) // 2
    return image[..., top : top + kept_rows, left : left + kept_columns, :]


def _recolor(image: tf.Tensor, channels: int) -> tf.Tensor:
    """Converts the pixels to the wanted channels, laying any transparency on white.

    It works in integers, so that every device and both readers agree.
    """

    def from_channels(given: int) -> tf.Tensor:
        color = tf.ensure_shape(image, [*image.shape[:-1], given])
        if given in (2, 4):
            darkness = 255 - tf.cast(color[..., :-1], tf.int32)
            alpha = tf.cast(color[..., -1:], tf.int32)
            color = tf.cast(255 - (darkness * alpha + 127) // 255, tf.uint8)
        if color.shape[-1] == channels:
            return color
        if channels == 3:
            return tf.concat([color] * 3, axis=-1)
        luma = tf.reduce_sum(tf.cast(color, tf.int32) * _LUMA_WEIGHTS, axis=-1, keepdims=True)
        return tf.cast((luma + 2**15) // 2**16, tf.uint8)

    if image.shape[-1] is not None:
        return from_channels(image.shape[-1])
    branches = [functools.partial(from_channels, given) for given in (1, 2, 3, 4)]
    return tf.switch_case(tf.shape(image)[-1] - 1, branches)


# Each reader returns the stored pixels and the EXIF block.


def _jpeg(file: FileBytes) -> tuple[tf.Tensor, tf.Tensor]:
    height, width, _ = tf.unstack(tf.io.extract_jpeg_shape(file.content, tf.int64))
    with _within_limit(height, width):
        # The default, faster method is up to four levels away from Pillow.
        pixels = tf.io.decode_jpeg(file.content, channels=3, dct_method="INTEGER_ACCURATE")
    return pixels, exif.in_jpeg(file)


def _png(file: FileBytes) -> tuple[tf.Tensor, tf.Tensor]:
    """Decodes a PNG, asking for an alpha channel only if the file has one.

    TensorFlow makes a file of under 8 bits nearly transparent when asked for alpha that it lacks.
    """
    color_type = file.number(25, 1)
    has_alpha = (color_type >= 4) | (find_png_chunk(file, b"tRNS") < file.size)
    with _within_limit(file.number(20, 4, big_endian=True), file.number(16, 4, big_endian=True)):
        pixels = tf.cond(
            has_alpha,
            lambda: tf.io.decode_png(file.content, channels=4),
            lambda: tf.io.decode_png(file.content, channels=3),
        )
    return pixels, exif.in_png(file)


def _webp(file: FileBytes) -> tuple[tf.Tensor, tf.Tensor]:
    lossy = tf.stack([file.number(28, 2), file.number(26, 2)]) % 2**14
    lossless = file.number(21, 4) // [2**14, 1] % 2**14 + 1
    extended = tf.stack([file.number(27, 3), file.number(24, 3)]) + 1
    simple = tf.where(file.has(12, b"VP8L"), lossless, lossy)
    with _within_limit(*tf.unstack(tf.where(file.has(12, b"VP8X"), extended, simple))):
        return tf.io.decode_image(file.content, expand_animations=False), exif.in_webp(file)


def _gif(file: FileBytes) -> tuple[tf.Tensor, tf.Tensor]:
    """Decodes a GIF after making its transparent colour opaque and white.

    TensorFlow would paint transparent pixels black.
    """

    def has_palette(flags: tf.Tensor) -> tf.Tensor:
        return flags >= 128

    def palette_bytes(flags: tf.Tensor) -> tf.Tensor:
        return tf.where(has_palette(flags), 3 * 2 ** (flags % 8 + 1), 0)

    def skip_extension(at: tf.Tensor, control: tf.Tensor) -> list[tf.Tensor]:
        (terminator,) = tf.while_loop(
            lambda block: file.number(block, 1) > 0,
            lambda block: [block + 1 + file.number(block, 1)],
            [at + 2],
        )
        return [terminator + 1, tf.where(file.has(at + 1, b"\xf9"), at, control)]

    screen_flags = file.number(10, 1)
    frame, control = tf.while_loop(
        lambda at, _: file.has(at, b"!"),
        skip_extension,
        [13 + palette_bytes(screen_flags), file.size],
    )
    frame_flags = file.number(frame + 9, 1)
    is_local = has_palette(frame_flags)
    transparent = tf.equal(file.number(control + 3, 1) % 2, 1)
    entry = 3 * file.number(control + 6, 1)
    in_palette = entry < palette_bytes(tf.where(is_local, frame_flags, screen_flags))
    whitened = file.overwritten(tf.where(is_local, frame + 10, 13) + entry, b"\xff\xff\xff")
    content = tf.where(transparent, whitened.overwritten(control + 3, b"\0").content, file.content)
    fills_canvas = tf.equal(file.text(frame + 5, 4), file.text(6, 4))
    with (
        _within_limit(file.number(8, 2), file.number(6, 2)),
        _only_if(
            fills_canvas & (in_palette | ~transparent),
            f"Parts of this GIF's first frame have no defined colour. {_REMEDY}",
        ),
    ):
        return tf.io.decode_image(content, channels=3, expand_animations=False), tf.constant("")


def _bmp(file: FileBytes) -> tuple[tf.Tensor, tf.Tensor]:
    """Decodes a BMP, making up for what TensorFlow's decoder gets wrong.

    That decoder ignores the palette and the channel masks, and rejects trailing bytes.
    """
    start, header, width = file.number(10, 4), file.number(14, 4), file.number(18, 4)
    height = tf.minimum(file.number(22, 4), 2**32 - file.number(22, 4))  # negative if top-down
    bits, compression = file.number(28, 2), file.number(30, 4)
    plain = tf.equal(compression, 0) & tf.reduce_any(tf.equal(bits, [8, 24, 32]))
    bgr_masks = b"\0\0\xff\0" + b"\0\xff\0\0" + b"\xff\0\0\0"
    masked = tf.equal(compression, 3) & tf.equal(bits, 32) & file.has(54, bgr_masks)
    has_alpha = masked & (header >= 56) & file.has(66, b"\0\0\0\xff")
    with (
        _within_limit(height, width),
        _only_if(
            (header >= 40) & (plain | masked),
            f"A BMP file must be uncompressed, with 8, 24 or 32 bits a pixel. {_REMEDY}",
        ),
    ):
        stored = tf.io.decode_bmp(file.text(0, start + (width * bits + 31) // 32 * 4 * height))

    def through_palette() -> tf.Tensor:
        table = tf.io.decode_raw(file.text(14 + header, 1024), tf.uint8, fixed_length=1024)
        return tf.gather(tf.reshape(table, [256, 4])[:, 2::-1], tf.cast(stored[..., 0], tf.int32))

    def direct() -> tf.Tensor:
        return stored[..., : tf.where(has_alpha, 4, 3)]

    return tf.cond(tf.equal(bits, 8), through_palette, direct), tf.constant("")


def _within_limit(height: tf.Tensor, width: tf.Tensor) -> AbstractContextManager:
    return _only_if(
        tf.cast(height, tf.float64) * tf.cast(width, tf.float64) <= MAX_PIXELS,
        f"The image has more than {MAX_PIXELS // 10**6} megapixels. Save a smaller copy.",
    )


def _only_if(condition: tf.Tensor, message: str) -> AbstractContextManager:
    """The ops made in this context run only after the check has passed."""
    return tf.control_dependencies([tf.debugging.Assert(condition, [message])])
