"""From encoded files to the network's pixels, in TensorFlow ops that a SavedModel can hold.

`decode` gives the very pixels that `image_files` reads with other libraries, or refuses the file.
"""

import functools
from collections.abc import Callable
from contextlib import AbstractContextManager

import numpy as np
import tensorflow as tf

from remixmatch_tf.images import colors, exif, file_kinds, value_range
from remixmatch_tf.images.file_bytes import FileBytes, find_png_chunk, only_if, walk
from remixmatch_tf.images.picture import MAX_PIXELS
from remixmatch_tf.images.preparation import AUTO, JPEG_RATIOS, PAD_LEVEL, Preparation

ImageShape = tuple[int, int, int]

_REMEDY = "Save it as PNG or JPEG."


def fit(
    image: tf.Tensor, shape: ImageShape, framing: str = "crop", background: str = AUTO
) -> tf.Tensor:
    """Converts the colours, and brings the image to `shape` by cropping, padding or squashing.

    Takes one uint8 image or a batch: grey or RGB, with or without alpha.
    """
    image = tf.convert_to_tensor(image, tf.uint8)
    if image.shape[-3:].as_list() == list(shape):
        return image
    height, width, channels = shape
    image = colors.opaque(image, background)
    kept = _crop_centre(image, height, width) if framing == "crop" else image
    size = _size_within(image, height, width) if framing == "pad" else (height, width)
    resized = tf.image.resize(colors.recolor(kept, channels), size, antialias=True)
    pixels = tf.cast(tf.round(resized), tf.uint8)
    if framing != "pad":
        return pixels
    spare_rows, spare_columns = tf.unstack(tf.subtract([height, width], size))
    margins = [[spare // 2, spare - spare // 2] for spare in (spare_rows, spare_columns)]
    leading = image.shape[:-3].as_list()
    padded = tf.pad(pixels, [[0, 0]] * len(leading) + margins + [[0, 0]], constant_values=PAD_LEVEL)
    return tf.ensure_shape(padded, [*leading, *shape])


def decode(image_bytes: tf.Tensor, preparation: Preparation | ImageShape) -> tf.Tensor:
    """One JPEG, PNG, WebP, GIF or BMP file as upright uint8 pixels, prepared for a network."""
    wanted = Preparation.of(preparation)
    file = FileBytes(tf.convert_to_tensor(image_bytes, tf.string))
    jpeg = functools.partial(_jpeg, least_side=wanted.jpeg_side)
    readers: dict[str, Callable] = {
        "JPEG": jpeg,
        "PNG": _png,
        "WebP": _webp,
        "GIF": _gif,
        "BMP": _bmp,
    }
    branches = [functools.partial(read, file) for read in readers.values()]
    branches.append(functools.partial(_deep_png, file, wanted))
    chosen = _kind_among(file, list(readers))
    is_deep = tf.equal(chosen, list(readers).index("PNG")) & file.has(24, b"\x10")
    with only_if(
        is_deep | (not wanted.deep_only),
        f"The model was trained on deep images, with the value range {wanted.range_flag}, and "
        "this one has 8 bits. Send a 16-bit PNG, or give scaled pixels to the signature `pixels`.",
    ):
        chosen = tf.where(is_deep, len(readers), chosen)
    pixels, block = tf.switch_case(chosen, branches)
    pixels.set_shape([None, None, None])
    if wanted.bands:  # `_deep_png` has chosen them already
        pixels = tf.cond(is_deep, lambda: pixels, lambda: _bands(pixels, wanted.bands))
    if len(wanted.bands) == 2:
        pixels = tf.pad(pixels, [[0, 0], [0, 0], [0, 1]])
    upright = exif.upright(pixels, exif.orientation(block))
    return fit(upright, wanted.shape, wanted.framing, wanted.background)


def upright_png(content: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    """A PNG file's values as they are stored, with any transparency as the last channel."""
    pixels, block = _png(FileBytes(content), dtype)
    return exif.upright(pixels, exif.orientation(block))


def _kind_among(file: FileBytes, kinds: list[str]) -> tf.Tensor:
    """The position of the file's kind in `kinds`. Any other file is refused by its kind's name."""
    marks = [(kind, *mark) for kind, own in file_kinds.SIGNATURES.items() for mark in own]
    names, positions, texts = map(list, zip(*marks, strict=True))
    head = tf.strings.join([file.text(0, file_kinds.HEAD_BYTES), b"\1" * max(positions)])
    found = tf.equal(tf.strings.substr(head, positions, list(map(len, texts))), texts)
    matches = tf.concat([found, [tf.equal(file.size, 0), True]], axis=0)
    first = tf.argmax(tf.cast(matches, tf.int32))
    taken = "JPEG, PNG, WebP, GIF or BMP"
    refusals = [f"The file's format is {name}, not {taken}. {_REMEDY}" for name in names]
    refusals += ["The file is empty.", f"The file is not a {taken} image. {_REMEDY}"]
    chosen = tf.gather([kinds.index(n) if n in kinds else -1 for n in [*names, "", ""]], first)
    with only_if(chosen >= 0, tf.gather(refusals, first)):
        return tf.identity(chosen)


def _bands(pixels: tf.Tensor, bands: tuple[int, ...]) -> tf.Tensor:
    """The chosen bands of grey, RGB or RGBA pixels. Grey counts as three."""
    count = tf.shape(pixels)[-1]
    with only_if(
        tf.maximum(count, 3) >= max(bands),
        f"The model reads band {max(bands)}, which this file lacks. Give the bands "
        f"{', '.join(map(str, bands))} to the signature `pixels`, scaled to 8 bits.",
    ):
        return tf.gather(pixels, tf.minimum(bands, count) - 1, axis=-1)


def _size_within(image: tf.Tensor, height: int, width: int) -> tf.Tensor:
    """The largest size with the image's proportions that fits into `height` and `width`."""
    rows, columns = tf.unstack(tf.maximum(tf.shape(image, tf.int64)[-3:-1], 1))
    size = [(rows * width + columns // 2) // columns, (columns * height + rows // 2) // rows]
    return tf.cast(tf.clip_by_value(tf.stack(size), 1, [height, width]), tf.int32)


def _crop_centre(image: tf.Tensor, height: int, width: int) -> tf.Tensor:
    rows, columns = tf.unstack(tf.shape(image, tf.int64)[-3:-1])
    kept_rows = tf.clip_by_value((columns * height + width // 2) // width, 1, rows)
    kept_columns = tf.clip_by_value((rows * width + height // 2) // height, 1, columns)
    top, left = (rows - kept_rows) // 2, (columns - kept_columns) // 2
    return image[..., top : top + kept_rows, left : left + kept_columns, :]


# Each reader returns the stored pixels and the EXIF block.


def _jpeg(file: FileBytes, least_side: int) -> tuple[tf.Tensor, tf.Tensor]:
    height, width, _ = tf.unstack(tf.io.extract_jpeg_shape(file.content, tf.int64))
    ratios = [1, *(JPEG_RATIOS if least_side else ())]
    is_large_enough = tf.minimum(height, width) >= np.multiply(ratios, least_side)
    chosen = tf.maximum(tf.reduce_sum(tf.cast(is_large_enough, tf.int32)) - 1, 0)

    def at(ratio: int) -> tf.Tensor:
        # The default, faster method is up to four levels away from Pillow.
        return tf.io.decode_jpeg(file.content, 3, ratio, dct_method="INTEGER_ACCURATE")

    with _within_limit(height, width):
        pixels = tf.switch_case(tf.identity(chosen), [functools.partial(at, x) for x in ratios])
    return pixels, exif.in_jpeg(file)


def _png(file: FileBytes, dtype: tf.DType = tf.uint8) -> tuple[tf.Tensor, tf.Tensor]:
    """Decodes a PNG, asking for an alpha channel only if the file has one.

    TensorFlow makes a file of under 8 bits nearly transparent when asked for alpha that it lacks.
    """
    color_type = file.number(25, 1)
    has_alpha = (color_type >= 4) | (find_png_chunk(file, b"tRNS") < file.size)
    with _within_limit(file.number(20, 4, big_endian=True), file.number(16, 4, big_endian=True)):
        pixels = tf.cond(
            has_alpha,
            lambda: tf.io.decode_png(file.content, 4, dtype),
            lambda: tf.io.decode_png(file.content, 0 if dtype == tf.uint16 else 3, dtype),
        )
    return pixels, exif.in_png(file)


def _deep_png(file: FileBytes, wanted: Preparation) -> tuple[tf.Tensor, tf.Tensor]:
    """Decodes a 16-bit PNG, chooses its bands, and scales them by the value range."""
    stored, block = _png(file, tf.uint16)
    stored = tf.cast(_bands(stored, wanted.bands) if wanted.bands else stored, tf.int32)
    colour, alpha = stored[..., :3], stored[..., 3:]
    low, high = tf.reduce_min(colour), tf.reduce_max(colour)
    fills_little = (high < 2**14) | ((high > low) & (high - low < 2**12))
    is_sound = ~fills_little | tf.reduce_all(tf.equal(colour % 257, 0))
    # A table, because the graph's optimiser may round a division otherwise than NumPy does.
    table = value_range.scaled(np.arange(2**16), wanted.value_range or (0, 65535))
    with only_if(
        is_sound | bool(wanted.value_range or wanted.is_full),
        "The values of this 16-bit PNG fill little of 0 to 65535, and the model has no value "
        f"range; {value_range.NEEDS_A_RANGE}.",
    ):
        return tf.concat([tf.gather(table, colour), tf.cast(alpha // 256, tf.uint8)], -1), block


def _webp(file: FileBytes) -> tuple[tf.Tensor, tf.Tensor]:
    lossy = tf.stack([file.number(28, 2), file.number(26, 2)]) % 2**14
    lossless = file.number(21, 4) // [2**14, 1] % 2**14 + 1
    extended = tf.stack([file.number(27, 3), file.number(24, 3)]) + 1
    simple = tf.where(file.has(12, b"VP8L"), lossless, lossy)
    with _within_limit(*tf.unstack(tf.where(file.has(12, b"VP8X"), extended, simple))):
        return tf.io.decode_image(file.content, expand_animations=False), exif.in_webp(file)


def _gif(file: FileBytes) -> tuple[tf.Tensor, tf.Tensor]:
    """Decodes a GIF, whose transparent pixels TensorFlow paints black.

    They are the ones that change when the transparent colour is made opaque and white.
    """

    def palette_bytes(flags: tf.Tensor) -> tf.Tensor:
        return flags // 128 * 3 * 2 ** (flags % 8 + 1)

    def pixels_of(version: FileBytes) -> tf.Tensor:
        return tf.io.decode_image(version.content, channels=3, expand_animations=False)

    screen_palette = palette_bytes(file.number(10, 1))
    frame = _find_in_gif(file, 13 + screen_palette, b",")
    control = _find_in_gif(file, 13 + screen_palette, b"!\xf9")
    frame_palette = palette_bytes(file.number(frame + 9, 1))
    is_transparent = (control < frame) & tf.equal(file.number(control + 3, 1) % 2, 1)
    entry = 3 * file.number(control + 6, 1)

    def with_alpha() -> tf.Tensor:
        opaque = file.overwritten(control + 3, b"\0")
        palette = tf.where(frame_palette > 0, frame + 10, 13)
        change = pixels_of(opaque.overwritten(palette + entry, b"\xff" * 3)) - pixels_of(file)
        return tf.concat([pixels_of(opaque), 255 - change[..., :1]], -1)

    in_palette = entry < tf.where(frame_palette > 0, frame_palette, screen_palette)
    fills_canvas = tf.equal(file.text(frame + 5, 4), file.text(6, 4))
    with (
        _within_limit(file.number(8, 2), file.number(6, 2)),
        only_if(
            fills_canvas & (in_palette | ~is_transparent),
            f"Parts of this GIF's first frame have no defined colour. {_REMEDY}",
        ),
    ):
        return tf.cond(is_transparent, with_alpha, lambda: pixels_of(file)), tf.constant("")


def _find_in_gif(file: FileBytes, start: tf.Tensor, mark: bytes) -> tf.Tensor:
    """Where the first extension with this mark starts, or else the first frame.

    An extension is a mark of two bytes, then blocks that begin with their length, then a zero.
    """

    def is_last_byte(at: tf.Tensor) -> tf.Tensor:
        return (at < start) | file.has(at, b"\0")

    def following(at: tf.Tensor) -> tf.Tensor:
        return tf.where(is_last_byte(at), at + 3, at + 1 + file.number(at, 1))

    def is_just_before(at: tf.Tensor) -> tf.Tensor:
        return is_last_byte(at) & (file.has(at + 1, mark) | ~file.has(at + 1, b"!"))

    return walk(start - 1, file.size, following, is_just_before) + 1


def _bmp(file: FileBytes) -> tuple[tf.Tensor, tf.Tensor]:
    """Decodes a BMP. TensorFlow's decoder ignores palette and masks, and rejects trailing bytes."""
    start, header, width = file.number(10, 4), file.number(14, 4), file.number(18, 4)
    height = tf.minimum(file.number(22, 4), 2**32 - file.number(22, 4))  # negative if top-down
    bits, compression = file.number(28, 2), file.number(30, 4)
    is_plain = tf.equal(compression, 0) & tf.reduce_any(tf.equal(bits, [8, 24, 32]))
    bgr_masks = b"\0\0\xff\0" + b"\0\xff\0\0" + b"\xff\0\0\0"
    is_masked = tf.equal(compression, 3) & tf.equal(bits, 32) & file.has(54, bgr_masks)
    channels = tf.where(is_masked & (header >= 56) & file.has(66, b"\0\0\0\xff"), 4, 3)
    refusal = f"Only an uncompressed Windows BMP of 8, 24 or 32 bits is read. {_REMEDY}"
    with only_if((header >= 40) & (is_plain | is_masked), refusal), _within_limit(height, width):
        stored = tf.io.decode_bmp(file.text(0, start + (width * bits + 31) // 32 * 4 * height))

    def through_palette() -> tf.Tensor:
        table = tf.io.decode_raw(file.text(14 + header, 1024), tf.uint8, fixed_length=1024)
        return tf.gather(tf.reshape(table, [256, 4])[:, 2::-1], tf.cast(stored[..., 0], tf.int32))

    pixels = tf.cond(tf.equal(bits, 8), through_palette, lambda: stored[..., :channels])
    return pixels, tf.constant("")


def _within_limit(height: tf.Tensor, width: tf.Tensor) -> AbstractContextManager:
    return only_if(
        tf.cast(height, tf.float64) * tf.cast(width, tf.float64) <= MAX_PIXELS,
        f"The image has more than {MAX_PIXELS // 10**6} megapixels. Save a smaller copy.",
    )
