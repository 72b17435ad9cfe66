"""Times a bundle from tf_features.py with JAX alone, on random images and weights."""

import json
import sys
import time
from pathlib import Path

import jax
import numpy as np
from jax.extend import backend
from timing import feature_parser, print_timing


def main() -> None:
    parser = feature_parser(__doc__)
    parser.add_argument("bundle", type=Path)
    options, device, random = parser.parse_args(), jax.devices()[0], np.random.default_rng(0)
    shapes = json.loads((options.bundle / "shapes.json").read_text(encoding="utf-8"))
    given = [jax.device_put(random.normal(0, 0.02, x).astype("float32"), device) for x in shapes]
    text, began = (
        (options.bundle / f"{options.precision}.mlir").read_text("utf-8"),
        time.monotonic(),
    )
    program = backend.get_backend().compile_and_load(
        text, [device], backend.get_compile_options(1, 1)
    )
    compiling, results = time.monotonic() - began, []

    def update() -> None:
        results[:] = program.execute(given)

    def wait() -> None:
        if not np.isfinite(results[0]).all():
            sys.exit("The features are not finite.")

    peak = (lambda: device.memory_stats()["peak_bytes_in_use"]) if device.memory_stats() else None
    print_timing(update, wait, options.samples, device.device_kind, peak, compiling)


if __name__ == "__main__":
    main()
