"""What surrounds an update, and how it scales: `python benchmarks/replay/overheads.py STUDY`."""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time

import numpy as np
from speed import HERE, PAPER_FLAGS
from tf_step import random_data
from timing import timed

import remixmatch_tf as rm
from remixmatch_tf.cli.arguments import expand
from remixmatch_tf.cli.train import resolve
from remixmatch_tf.job.task import Task
from remixmatch_tf.training.budget.rehearsal import rehearse
from remixmatch_tf.training.clock import Clock
from remixmatch_tf.training.distributed.devices import claim_devices


def first_update() -> None:
    """Until its report appears, which is just after it."""
    for _ in range(3):
        with tempfile.TemporaryDirectory() as folder:
            flags, began = ["--preset=quickstart", f"--run_dir={folder}"], time.monotonic()
            command = [sys.executable, HERE.parents[1] / "train.py", *flags]
            with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
                next(line for line in process.stdout if line.startswith("kimg"))
                print(f"First update and report: {time.monotonic() - began:.1f} s", flush=True)
                process.kill()


def reports() -> None:
    """Each kind of work in FixMatch's paper run is timed, and multiplied by its count."""
    paper = resolve(expand(PAPER_FLAGS["fixmatch"])).config
    config = resolve(expand(PAPER_FLAGS["fixmatch"])).config
    pool = random_data(10_000).unlabeled.images
    labels = np.arange(len(pool)) % 10
    data = rm.Data.from_arrays(pool[:250], labels[:250], pool, test=(pool, labels))
    config = config.fitted(data.image_shape)
    task = Task.of(config, data, None)
    trainer = task.trainer(config, claim_devices(config))
    costs = rehearse(
        config, task.inputs, task.evaluator(), trainer, Clock(time.monotonic()), window=10
    )
    updates = paper.schedule.updates
    share = 1 - updates * costs.update / costs.total(paper.schedule, 0, updates)
    print(f"{costs}\nEverything but the updates: {share:.2%} of the run")


def scaling() -> None:
    """On the quickstart's small network, where any cost of the data's size would show most."""
    cases = [(images, 32) for images in (5_000, 50_000, 500_000)]
    for images, batch in [*cases, (5_000, 64), (5_000, 128), (5_000, 256)]:
        flags = ["--preset=quickstart", f"--images={images}", f"--batch={batch}", "--samples=5"]
        seconds = statistics.median(timed([sys.executable, HERE / "tf_step.py", *flags])["seconds"])
        print(f"{images:,} images, batch {batch}: {1000 * seconds:.0f} ms", flush=True)


if __name__ == "__main__":
    studies = {study.__name__: study for study in (first_update, reports, scaling)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=studies)
    studies[parser.parse_args().study]()
