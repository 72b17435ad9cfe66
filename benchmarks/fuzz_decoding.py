"""Feeds damaged images to both readers: `python benchmarks/fuzz_decoding.py FOLDER --seconds=600`.

The readers are the graph in `serving_default` and the one that commands use. Each must give pixels
or refuse the file, within --patience. Any file on which one does neither is kept in FOLDER. After
a hang or a crash, which end the process, that file is FOLDER/current.
"""

import argparse
import collections
import faulthandler
import io
import random
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import tensorflow as tf
import tifffile
from PIL import Image

from remixmatch_tf.images.decoding import decode
from remixmatch_tf.images.image_files import read_images
from remixmatch_tf.images.preparation import Preparation
from remixmatch_tf.support.errors import UserError

PREPARATIONS = (Preparation((8, 8, 3)), Preparation((8, 8, 1), "pad", (0, 4095), (3, 1)))
HEIC = Path(__file__).parents[1] / "tests/golden/sideways.heic"
EDGES = (0, 1, 2, 8, 16, 127, 128, 255, 256, 2**15, 2**16 - 1, 2**31 - 1, 2**31, 2**32 - 1)
HEADER_BYTES = 128


def sound_files() -> list[bytes]:
    pixels = np.random.default_rng(0).integers(0, 256, (10, 14, 4), np.uint8)
    rgba, deep, exif = Image.fromarray(pixels), pixels.astype(np.uint16) * 16, Image.Exif()
    rgb, exif[0x10F], exif[0x112] = rgba.convert("RGB"), "Maker", 6
    palette, deep_grey = rgb.quantize(16), Image.fromarray(deep[..., 0])
    frames = {"save_all": True, "append_images": [rgb.rotate(180)]}
    variants = {
        "JPEG": [(rgb, {}), (rgb, {"progressive": True}), (rgb.convert("CMYK"), {})],
        "MPO": [(rgb, frames)],
        "PNG": [(rgba, {}), (palette, {"transparency": 3}), (deep_grey, {}), (rgb, frames)],
        "WEBP": [(rgb, {}), (rgba, {"lossless": True}), (rgba, frames), (rgb, {"exif": b""})],
        "GIF": [(palette, {}), (palette, {"transparency": 3, "comment": "text", **frames})],
        "BMP": [(rgb, {}), (palette, {}), (rgba, {})],
        "AVIF": [(rgb, {})],
        "PPM": [(rgb, {}), (deep_grey, {})],
        "TIFF": [(rgb, {})],
    }
    files = [HEIC.read_bytes(), tf.io.encode_png(deep).numpy()]
    for format, own in variants.items():
        for image, options in own:
            image.save(file := io.BytesIO(), format, **{"exif": exif} | options)
            files.append(file.getvalue())
    for values, options in (
        (deep[..., 0], {"compression": "lzw"}),
        (deep[..., :3] / np.float32(4095), {"photometric": "rgb", "tile": (16, 16)}),
        (deep.T[:3], {"imagej": True}),
    ):
        tifffile.imwrite(file := io.BytesIO(), values, **options)
        files.append(file.getvalue())
    return files


def mutated(files: list[bytes], draw: random.Random) -> bytes:
    content = bytearray(draw.choice(files))
    for _ in range(draw.choice([1, 1, 2, 3, 8])):
        start = draw.randrange(draw.choice([HEADER_BYTES, len(content) + 1]))
        length, other = draw.choice([1, 2, 4]), draw.choice(files)
        edge = (draw.choice(EDGES) % 256**length).to_bytes(length, draw.choice(["big", "little"]))
        piece = content[start : start + draw.randrange(1, 40)]
        replaced, new = draw.choice(
            [(length, edge), (length, draw.randbytes(length))] * 4
            + [(len(piece), b""), (0, piece * draw.choice([1, 300])), (len(content), b"")]
            + [(len(content), other[draw.randrange(len(other)) :])]
        )
        content[start : start + replaced] = new
    return bytes(content)


def outcome(read: Callable[[], np.ndarray], refusal: type[Exception], shape: tuple) -> str:
    try:
        return "read" if read().shape == shape else "FAILED with another shape"
    except refusal:
        return "refused"
    except Exception as error:
        return f"FAILED with {type(error).__name__}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--patience", type=float, default=30, help="in seconds, for one file")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    current, files, draw = options.folder / "current", sound_files(), random.Random(options.seed)
    graphs = {
        each: tf.function(
            lambda file, each=each: decode(file, each), autograph=False
        ).get_concrete_function(tf.TensorSpec([], tf.string))
        for each in PREPARATIONS
    }

    def trial(content: bytes, wanted: Preparation) -> dict[str, str]:
        current.write_bytes(content)
        in_graph, refusal = graphs[wanted], tf.errors.InvalidArgumentError
        return {
            "graph": outcome(lambda: in_graph(tf.constant(content)), refusal, wanted.shape),
            "commands": outcome(lambda: read_images([current], wanted)[0], UserError, wanted.shape),
        }

    faulthandler.enable()
    counts, slowest, tried = collections.Counter(), 0.0, 0
    end = time.monotonic() + options.seconds
    while (began := time.monotonic()) < end:
        faulthandler.dump_traceback_later(options.patience, exit=True)
        outcomes = trial(mutated(files, draw), draw.choice(PREPARATIONS))
        counts.update(outcomes.items())
        tried += 1
        if any(each.startswith("FAILED") for each in outcomes.values()):
            current.rename(options.folder / f"failed_{tried}")
        elif (seconds := time.monotonic() - began) > slowest:
            slowest = seconds
            current.replace(options.folder / "slowest")
    faulthandler.cancel_dump_traceback_later()
    print(f"{tried:,} files, of which the slowest took {slowest:.1f} s.")
    for (reader, result), count in sorted(counts.items()):
        print(f"{reader}: {count:,} {result}")
    sys.exit(any(result.startswith("FAILED") for _, result in counts))


if __name__ == "__main__":
    main()
