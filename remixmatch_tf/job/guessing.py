"""The stage in which --algorithm=graph guesses the pool's labels."""

import dataclasses
import time

import numpy as np

from remixmatch_tf.job.graph_teacher import GraphTeacher
from remixmatch_tf.job.job import Job
from remixmatch_tf.photos.graph import guess_file
from remixmatch_tf.support.console import counted, say, warn


def add_guesses(job: Job) -> Job:
    """Gives the task its teacher. A run that has begun keeps the guesses that it began with."""
    features, classifier = job.task.features, job.task.classifier
    if not (job.config.has_graph_teacher and features and classifier.backbone):
        return job
    path, widths = job.folder.guesses, classifier.backbone.reading_widths
    if job.run.resumed and path.exists():
        teacher = GraphTeacher(features, widths, guess_file.load(path))
    else:
        began = time.monotonic()
        teacher = GraphTeacher.of(features, widths)
        guess_file.save(teacher.guesses, path)
        say(
            f"Guessed {counted(len(features.pool), 'pool image')} in "
            f"{time.monotonic() - began:.1f} s; {np.sum(teacher.guesses.foreign):,} seem to "
            "belong to no labelled class."
        )
    if teacher.guesses.evidence.hurts:
        warn("The pool did harm in a check, so this run trains on the labels alone.")
    # A student that trains on images has no further use for the features.
    own = features if classifier.front else None
    return dataclasses.replace(job, task=dataclasses.replace(job.task, features=own, graph=teacher))
