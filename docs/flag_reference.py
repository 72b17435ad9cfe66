"""Writes flags.md from the settings themselves: `make docs`."""

from pathlib import Path

from remixmatch_tf.algorithms import ALGORITHMS, DEFAULT_ALGORITHM
from remixmatch_tf.cli.describe import entry, spelled
from remixmatch_tf.cli.help import TRAIN_GROUPS, default_values, summary
from remixmatch_tf.cli.label import Label
from remixmatch_tf.cli.models import Evaluate, Export, Predict, Serve
from remixmatch_tf.cli.suggest import Suggest
from remixmatch_tf.cli.summarize import Summarize
from remixmatch_tf.cli.train import Preview
from remixmatch_tf.config.config import SHARED_FLAGS
from remixmatch_tf.support.settings import Settings

PAGE = Path(__file__).with_name("flags.md")


def table(group: type[Settings], defaults: dict) -> str:
    entries = [
        entry(flag, defaults.get(name, flag.default)) for name, flag in group.flags().items()
    ]
    rows = [f"| `{usage}` | " + meaning.replace("<", r"\<") + " |" for usage, meaning in entries]
    return "\n".join(["| Flag and default | Meaning |", "|---|---|", *rows])


def listed(values: dict, kind: type[Settings]) -> str:
    flags = SHARED_FLAGS | kind.flags()
    return " ".join(f"`{spelled(flags[name], value)}`" for name, value in values.items())


def page() -> str:
    usual = dict(default_values(DEFAULT_ALGORITHM))
    parts = [
        "# Flags",
        "Generated from the code by `make docs`. [Training](training.md#flags) explains how flags, "
        "flagfiles and presets combine.",
        "## train: shared flags",
        f"The defaults are `{DEFAULT_ALGORITHM}`'s. Each algorithm below lists those it changes.",
    ]
    for group in TRAIN_GROUPS:
        parts += [f"### {group.heading}", table(group, usual)]
    parts.append("## train: algorithms")
    for name, kind in ALGORITHMS.items():
        parts += [f"### {name}", summary(name), table(kind, {})]
        own = default_values(name)
        changed = {
            key: own[key]
            for key, flag in SHARED_FLAGS.items()
            if key in own and own[key] != usual.get(key, flag.default)
        }
        parts += [f"Other defaults: {listed(changed, kind)}."] * bool(changed)
        parts += [
            f"With `--strong={k}`: {listed(dict(v), kind)}." for k, v in kind.variants.items()
        ]
    for command in (Preview, Evaluate, Predict, Export, Serve, Label, Suggest, Summarize):
        parts += [f"## {command.heading.split()[0]}", table(command, {})]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
