"""Times the trainer's update on random images of CIFAR's shape. Other flags are train.py's."""

import functools
from pathlib import Path

import remixmatch_tf  # noqa: F401 - it picks TensorFlow's kernels, so it must load first

# isort: split
import numpy as np
import tensorflow as tf
from replay_export import export_bundle
from timing import contender_parser, print_timing

from remixmatch_tf.cli.arguments import expand
from remixmatch_tf.cli.train import resolve
from remixmatch_tf.datasets.arrays import Data
from remixmatch_tf.job.task import Task
from remixmatch_tf.training.distributed.devices import claim_devices


def random_data(count: int) -> Data:
    images = np.random.default_rng(0).integers(0, 256, (count, 32, 32, 3), np.uint8)
    return Data.from_arrays(images[:250], np.arange(250) % 10, images)


def export_for_timing(flags: list[str], bundle: Path) -> None:
    """With few images, as random ones don't compress and their number doesn't affect an update."""
    export_bundle(resolve(expand(flags)).config, random_data(1000), bundle)


def main() -> None:
    parser = contender_parser(__doc__)
    parser.allow_abbrev = False
    parser.add_argument("--images", type=int, default=5000)
    parser.add_argument("--export", type=Path, help="write a bundle for replay.py instead")
    options, flags = parser.parse_known_args()
    if options.export:
        export_for_timing(flags, options.export)
        return
    config, data = resolve(expand(flags)).config, random_data(options.images)
    config = config.fitted(data.image_shape)
    devices = claim_devices(config)
    trainer = Task.of(config, data, None).trainer(config, devices)
    memory = functools.partial(tf.config.experimental.get_memory_info, "GPU:0")
    peak = (lambda: memory()["peak"]) if devices.kind == "GPU" else None
    print_timing(trainer.update, trainer.metrics.means, options.samples, devices.kind, peak)


if __name__ == "__main__":
    main()
