"""Where the step runs and how it is compiled."""

import contextlib
import dataclasses
import functools
import itertools

import tensorflow as tf

from remixmatch_tf.config.config import Config
from remixmatch_tf.support.console import say, warn
from remixmatch_tf.support.errors import UserError
from remixmatch_tf.support.machine import gpu_cautions
from remixmatch_tf.training.distributed.cluster import Cluster, joined_cluster, place_in_cluster
from remixmatch_tf.training.distributed.memory import device_memory
from remixmatch_tf.training.feeds.base import Feed

# Of a device's memory. A run and one of its folds each hold a copy, and their passes need the rest.
_DATA_SHARE = 0.25
# Of labelled images on one replica, whose BatchNorm may take its statistics from them alone.
_FEWEST_IMAGES, _FEWEST_SYNCHRONIZED = 8, 2

_first_group_keys = itertools.count(1000, 1000)


@dataclasses.dataclass(frozen=True)
class Devices:
    """The devices that a job trains on, each of which holds one replica of the model."""

    names: tuple[str, ...]
    """This process's own."""
    cluster: Cluster | None = None
    nccl: bool = True
    memory: int = 2**33
    """The bytes that the smallest of them can hold. A CPU is counted as having the default."""

    @property
    def replicas(self) -> int:
        return len(self.names) * (self.cluster.size if self.cluster else 1)

    @property
    def own_replicas(self) -> range:
        first = len(self.names) * (self.cluster.rank if self.cluster else 0)
        return range(first, first + len(self.names))

    @property
    def kind(self) -> str:
        return "GPU" if "GPU" in self.names[0] else "CPU"

    def strategy(self) -> tf.distribute.Strategy:
        if self.cluster:
            return self.cluster.strategy
        if self.replicas == 1:
            # Plain variables let one XLA program hold the whole step, assignments included.
            return tf.distribute.get_strategy()
        return _mirrored_strategy(self.names, self.nccl)

    def __str__(self) -> str:
        where = f"{self.replicas} {self.kind} replicas" if self.replicas > 1 else f"the {self.kind}"
        return f"{where} in {self.cluster.size} workers" if self.cluster else where


@functools.cache
def _mirrored_strategy(names: tuple[str, ...], nccl: bool) -> tf.distribute.Strategy:
    """The one strategy that these devices have in this process.

    Every strategy numbers its exchanges from the same start, while TensorFlow remembers the devices
    and the shape of each number until the process ends. So each of ours starts elsewhere, which
    also keeps it apart from any strategy of the calling program.
    """

    class Mirrored(tf.distribute.MirroredStrategy):
        _collective_key_base = next(_first_group_keys)  # there is no public way to set it

    return Mirrored(names, None if nccl else tf.distribute.ReductionToOneDevice())


@dataclasses.dataclass(frozen=True)
class Placement:
    """How one trainer uses its devices."""

    devices: Devices
    augments_in_step: bool
    xla: bool

    @property
    def compiles_feed_alone(self) -> bool:
        """Whether the step's batch is made by a compiled function, though its passes are not.

        Only XLA can gather uint8 on a GPU. TensorFlow would copy all the data to the host for it.
        """
        return self.augments_in_step and not self.xla and self.devices.kind == "GPU"

    @property
    def ships_pixels(self) -> bool:
        """Whether tf.data leaves images as uint8, so that a quarter of the bytes are copied."""
        return not self.augments_in_step and self.devices.kind == "GPU"

    def __str__(self) -> str:
        augmentation = "the step" if self.augments_in_step else "tf.data"
        compiled = ", compiled" if self.xla else ""
        return f"{self.devices}{compiled}, augmenting in {augmentation}"


def claim_devices(config: Config) -> Devices:
    """Call it before TensorFlow first runs anything, while a CPU can still be split."""
    if place_in_cluster()[1] and not config.fits_head:
        _check_for_workers(config)
    for caution in gpu_cautions(config.run.precision):
        warn(caution)
    cluster = joined_cluster(config.run.nccl)
    if config.fits_head:  # it trains nothing, and its features find the GPUs by themselves
        return Devices(("CPU:0",), cluster)
    names = cluster.devices if cluster else _local_devices(config)
    devices = Devices(names, cluster, config.run.nccl)
    if devices.kind == "GPU":
        devices = dataclasses.replace(devices, memory=device_memory(names))
    if config.run.replicas not in (None, devices.replicas):
        raise UserError(
            f"--replicas={config.run.replicas}, but the workers have {devices.replicas} devices in "
            "all. Leave it out; CUDA_VISIBLE_DEVICES chooses each worker's."
        )
    if config.schedule.batch % devices.replicas:
        raise UserError(
            f"--batch={config.schedule.batch} doesn't divide among {devices.replicas} replicas. "
            f"Make it a multiple of {devices.replicas}, or change their number."
        )
    if config.run.sync_bn and config.run.xla and devices.replicas > 1:
        raise UserError("XLA cannot compile the exchanges of --sync_bn. Drop one of the two flags.")
    return devices


def _check_for_workers(config: Config) -> None:
    if config.transfer.is_cached:
        raise UserError(
            "This algorithm's head on cached features needs a single worker. Unset TF_CONFIG, or "
            "give --backbone_mode=frozen or finetune, or --algorithm=graph."
        )
    if config.has_graph_teacher:
        raise UserError(
            "Fine-tuning on the graph's guesses needs a single worker. Unset TF_CONFIG."
        )
    if config.self_training.is_student:
        raise UserError("--teacher and --rounds need a single worker. Unset TF_CONFIG.")
    if config.run.compare:
        raise UserError(
            "--compare needs a single worker. Give --nocompare, and train the baseline as a run "
            "of its own with --algorithm=supervised."
        )


def _local_devices(config: Config) -> tuple[str, ...]:
    wanted = config.run.replicas
    kind = "GPU" if tf.config.get_visible_devices("GPU") else "CPU"
    cpu = tf.config.list_physical_devices("CPU")[0]
    if kind == "CPU" and (wanted or 1) > len(
        tf.config.get_logical_device_configuration(cpu) or [cpu]
    ):
        parts = [tf.config.LogicalDeviceConfiguration()] * (wanted or 1)
        with contextlib.suppress(RuntimeError):  # too late: the devices that exist must do
            tf.config.set_logical_device_configuration(cpu, parts)
    present = [device.name for device in tf.config.list_logical_devices(kind)]
    count = wanted or (_suited_gpus(config, len(present)) if kind == "GPU" else 1)
    if count > len(present):
        raise UserError(
            f"--replicas={count}, but TensorFlow has {len(present)} {kind} devices. Lower it"
            + (", or train before any other use of TensorFlow." if kind == "CPU" else ".")
        )
    return tuple(present[:count])


def _suited_gpus(config: Config, present: int) -> int:
    """The most GPUs that the batch suits. The user is told if that leaves some idle."""
    if config.run.all_gpus:
        return present
    batch = config.schedule.batch
    fewest = _FEWEST_SYNCHRONIZED if config.run.sync_bn else _FEWEST_IMAGES
    if config.transfer.is_cached:
        count, reason = 1, "a head on cached features gains nothing from more"
    else:
        count = max(n for n in range(1, min(present, batch // fewest or 1) + 1) if batch % n == 0)
        reason = f"each needs an equal share of --batch={batch}, of at least {fewest} images"
    if count < present:
        say(f"Using {count} of the {present} GPUs, because {reason}. --replicas sets the number.")
    return count


def place(config: Config, devices: Devices, feed: Feed) -> Placement:
    """Chooses where batches are made and whether the step is compiled, unless the flags say.

    A GPU gets one compiled program, because the host cannot augment fast enough for it. On a CPU,
    oneDNN's kernels beat XLA's, and compiling even a linear head can take many minutes.
    """
    if feed.streams and config.run.augment_in == "step":
        raise UserError(
            "--augment_in=step holds all images on the device, but these stream from disk. Give "
            "--augment_in=pipeline, or --nostream if they fit."
        )
    on_gpu = devices.kind == "GPU"
    gains = on_gpu or feed.is_light
    data_bytes = sum(array.nbytes for array in feed.arrays.values())
    fits = data_bytes <= _DATA_SHARE * devices.memory and not feed.streams
    suited = "step" if gains and fits and config.run.xla is not False else "pipeline"
    in_step = (config.run.augment_in or suited) == "step"
    is_synchronized = config.run.sync_bn and devices.replicas > 1
    compiles = (on_gpu or config.run.augment_in == "step") and not is_synchronized
    return Placement(devices, in_step, compiles if config.run.xla is None else config.run.xla)
