"""Sends a request to train to the job that suits it."""

from collections.abc import Sequence

import keras
import tensorflow as tf

from remixmatch_tf.config.config import Config
from remixmatch_tf.datasets.arrays import Data
from remixmatch_tf.job.job import run_training_job
from remixmatch_tf.judging.conclusion import Result
from remixmatch_tf.networks.classifier import ModelMaker
from remixmatch_tf.photos.job import run_photos_job
from remixmatch_tf.support import signals
from remixmatch_tf.training.callbacks import Callback
from remixmatch_tf.training.distributed.devices import claim_devices
from remixmatch_tf.training.distributed.memory import explaining_memory


def run_job(
    config: Config,
    started: float,
    data: Data | None = None,
    network: keras.Model | ModelMaker | None = None,
    callbacks: Sequence[Callback] = (),
) -> Result:
    """Makes a classifier, or resumes its run, and exports it.

    `started` is the time.monotonic() from which the job's time counts. `data` and `network`, if
    given, replace --dataset and --arch.
    """
    if config.run.log_device_placement:
        tf.debugging.set_log_device_placement(True)
    devices = claim_devices(config)
    with signals.stopping_in_order(), explaining_memory():
        if config.fits_head:
            return run_photos_job(config, data, devices.cluster, started)
        return run_training_job(config, data, network, devices, started, callbacks)
