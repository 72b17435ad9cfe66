"""How fast plain JPEGs are read: `python benchmarks/reading.py IMAGES [--against=CHECKOUT]`.

IMAGES has class folders of JPEGs. Each sample is a process of its own, which loads them as training
does, into an empty cache: listing, sampling, decoding and checks. With --against, samples of this
checkout and the other alternate.
"""

import argparse
import json
import statistics
import sys
import tempfile
import time
from pathlib import Path

from timing import timed


def measure(checkout: Path, images: Path, side: int) -> None:
    sys.path.insert(0, str(checkout))
    import remixmatch_tf as rm

    if not Path(rm.__file__).is_relative_to(checkout):
        sys.exit(f"{checkout} is not a checkout of remixmatch-tf.")
    load = rm.load_data  # which imports TensorFlow
    with tempfile.TemporaryDirectory() as cache:
        began = time.perf_counter()
        data = load(labeled=str(images), image_size=side, cache_dir=cache)
        rate = len(data.labeled) / (time.perf_counter() - began)
    print(json.dumps({"rate": rate, "pixels": data.fingerprint()}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path)
    parser.add_argument("--against", type=Path, help="the root of another checkout")
    parser.add_argument("--image_size", type=int, default=64)
    parser.add_argument("--samples", type=int, default=5)
    parser.add_argument("--measure", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        measure(options.measure, options.images, options.image_size)
        return
    checkouts = [x.resolve() for x in (Path(__file__).parents[1], options.against) if x]
    command = [sys.executable, __file__, options.images, f"--image_size={options.image_size}"]
    # The first round only fills the system's file cache.
    _, *rounds = (
        [timed([*command, f"--measure={checkout}"]) for checkout in checkouts]
        for _ in range(options.samples + 1)
    )
    for checkout, samples in zip(checkouts, zip(*rounds, strict=True), strict=True):
        rates = [sample["rate"] for sample in samples]
        print(
            f"{checkout}: {statistics.median(rates):,.0f} images/s "
            f"({min(rates):,.0f} to {max(rates):,.0f}), fingerprint {samples[0]['pixels']}"
        )


if __name__ == "__main__":
    main()
