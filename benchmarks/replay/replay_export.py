"""Writes a run's compiled step, evaluation, state and data as a bundle for replay.py.

`python benchmarks/replay/replay_export.py BUNDLE FLAGS`, with train.py's flags.
"""

import dataclasses
import json
import re
import sys
from pathlib import Path

import numpy as np
import tensorflow as tf
from replay import FORMAT

from remixmatch_tf.cli.arguments import expand
from remixmatch_tf.cli.train import resolve
from remixmatch_tf.config.config import Config
from remixmatch_tf.config.options import PERIODS, budget_seconds
from remixmatch_tf.datasets.arrays import Data
from remixmatch_tf.job.task import Task
from remixmatch_tf.networks.classifier import INFERENCE_STATE
from remixmatch_tf.runs.records import flagfile_text
from remixmatch_tf.support import files
from remixmatch_tf.support.errors import UserError
from remixmatch_tf.support.machine import eval_batch
from remixmatch_tf.training.budget import compute
from remixmatch_tf.training.distributed.devices import claim_devices
from remixmatch_tf.training.evaluation import scored_parts
from remixmatch_tf.training.trainer import Trainer


def as_one_program(config: Config) -> Config:
    if config.transfer.is_cached:
        raise UserError("A head on cached features needs no replay. Give --backbone_mode=finetune.")
    if config.self_training.is_student:
        raise UserError("A replay has no teacher. Drop --teacher and --rounds.")
    if len(config.schedule.lengths.plans) > 1:
        raise UserError("A replay keeps one length. Give --train_steps in place of --train_plan.")
    alone = {"augment_in": "step", "xla": True, "replicas": 1, "compare": False, "folds": 0}
    return dataclasses.replace(config, run=dataclasses.replace(config.run, **alone))


def portable(text: str) -> str:
    """JAX's GPU back end refuses this op; converting to the same type is a copy too."""
    return text.replace("mhlo.copy ", "stablehlo.convert ")


def step_program(trainer: Trainer) -> tuple[str, dict[str, np.ndarray], list[str]]:
    """The program, its parameters in order, and the names of its results after the metrics."""
    traced = trainer.step_function.get_concrete_function(None)
    variables = {id(each.handle): each for each in traced.variables}
    names = {id(each.handle): name for name, each in (trainer.variables | trainer.length).items()}
    parameters = {
        names.get(id(each), f"fixed/{number}"): variables.get(id(each), each).numpy()
        for number, each in enumerate(traced.captured_inputs)
    }
    compiler_ir = trainer.step_function.experimental_get_compiler_ir(None)
    header = compiler_ir(stage="hlo").partition("\n")[0]
    aliases = sorted(tuple(map(int, each)) for each in re.findall(r"\{(\d+)\}: \((\d+),", header))
    results = [list(parameters)[parameter] for _, parameter in aliases]
    return portable(compiler_ir(stage="stablehlo")), parameters, results


def evaluation_program(task: Task, state: dict[str, np.ndarray], batch: int) -> str:
    @tf.function(jit_compile=True, autograph=False)
    def classes(images: tf.Tensor, *values: tf.Tensor) -> tf.Tensor:
        outputs = task.classifier.infer(dict(zip(INFERENCE_STATE, values, strict=True)), images)
        return tf.argmax(outputs["logits"], 1)

    images = tf.zeros([batch, *task.data.image_shape], tf.uint8)
    values = [tf.constant(state[name]) for name in INFERENCE_STATE]
    return portable(classes.experimental_get_compiler_ir(images, *values)(stage="stablehlo"))


def export_bundle(config: Config, data: Data, folder: Path) -> None:
    if folder.exists():
        raise UserError(f"{folder} exists. Delete it, or name another folder.")
    config = as_one_program(config).fitted(data.image_shape)
    task = Task.of(config, data, None)
    trainer, schedule = task.trainer(config, claim_devices(config)), config.schedule
    if schedule.train_pflop:
        schedule = schedule.lasting(compute.updates_within(config, trainer))
        trainer.set_duration(schedule.duration)
    step, parameters, results = step_program(trainer)
    state, batch, parts = trainer.state(), eval_batch(data.image_shape), scored_parts(data)
    manifest = {
        "format": FORMAT,
        "state": list(state),
        "parameters": list(parameters),
        "results": results,
        "inference_state": INFERENCE_STATE,
        "parts": list(parts),
        "eval_batch": batch,
        "batch": schedule.batch,
        "updates": schedule.updates,
        "seconds": budget_seconds(schedule.time_budget) if schedule.time_budget else 0,
        "report_images": schedule.report_kimg * 1024,
        "default_reports": PERIODS,
        "flags": flagfile_text(config.values()),
        "data_fingerprint": data.fingerprint(),
    }
    arrays = state | parameters
    for name, part in parts.items():
        arrays |= {f"{name}/images": np.asarray(part.images), f"{name}/labels": part.labels}
    texts = {
        "step.mlir": step,
        "evaluation.mlir": evaluation_program(task, state, batch),
        "flags.cfg": manifest["flags"],
        "manifest.json": json.dumps(manifest, indent=2),
    }
    with files.staged(folder) as draft:
        draft.mkdir()
        np.savez_compressed(draft / "arrays.npz", allow_pickle=False, **arrays)
        for name, text in texts.items():
            (draft / name).write_text(text, encoding="utf-8")


def main(arguments: list[str]) -> None:
    if not arguments or arguments[0].startswith("-"):
        sys.exit(__doc__)
    try:
        config = resolve(expand(arguments[1:])).config
        export_bundle(config, config.data.load(), Path(arguments[0]))
    except UserError as error:
        sys.exit(f"Error: {error}")
    print(f"Wrote {arguments[0]}.")


if __name__ == "__main__":
    main(sys.argv[1:])
