"""Later methods beside FixMatch and labels-only: `python benchmarks/methods.py DATA_DIR FOLDER`.

DATA_DIR holds CIFAR-10, as papers_data.py prepares it. Each method runs on the protocol that it was
made for. All get the same number of updates, batches and RandAugment, and fast_cpu's network and
optimiser. Finished runs are skipped and stopped ones resume.
"""

import argparse
import statistics
from pathlib import Path
from typing import NamedTuple

from mnist5k import reports, timed_training

import remixmatch_tf as rm


class Protocol(NamedTuple):
    title: str
    labels: int
    flags: str
    methods: tuple[str, ...]


LONG_TAIL = "--label_skew=100 --pool_largest=4000"
FOR_LONG_TAILS = ("simpro", "abc", "debiaspl")
PROTOCOLS = {
    "balanced": Protocol(
        "250 labels", 250, "", ("comatch", "simmatch", "crmatch", "dash", "defixmatch")
    ),
    "consistent": Protocol(
        "100:1 labels, 100:1 pool", 1236, f"{LONG_TAIL} --pool_skew=100", FOR_LONG_TAILS
    ),
    "reversed": Protocol(
        "100:1 labels, 1:100 pool", 1236, f"{LONG_TAIL} --pool_skew=1/100", FOR_LONG_TAILS
    ),
    "open": Protocol("6 known classes, 150 labels", 150, "--known_classes=2-7", ("iomatch",)),
}
BASELINES = ("supervised", "fixmatch")
BATCH, URATIO = 16, 4
MEASURES = {"mean_recall": "Mean recall", "auroc": "AUROC", "open_recall": "Open-set recall"}


def network_and_optimiser() -> list[str]:
    """Returns those flags of fast_cpu. Its method's flags would override other methods' own."""
    preset = rm.read_flags("--preset=fast_cpu")  # this loads TensorFlow quietly, so it comes first
    from remixmatch_tf.networks.architecture import Architecture
    from remixmatch_tf.optim.optimizer import Optimizer

    wanted = {"precision", *Architecture.flags(), *Optimizer.flags()}
    return [f"--{name}={value}" for name, value in preset.items() if name in wanted]


def method_flags(method: str) -> list[str]:
    shared = [f"--algorithm={method}", f"--batch={BATCH}", "--augment=d.d.rac"]
    if method == "supervised":
        # It takes FixMatch's other settings, and has no strong views unless its labelled ones are.
        return ["--algorithm=fixmatch", *shared, "--strong_labeled"]
    return [*shared, f"--uratio={URATIO}"]


def spread(values: list[float | None]) -> str:
    if None in values:
        return ""
    deviation = f" ± {statistics.stdev(values):.1f}" if len(values) > 1 else ""
    return f"{statistics.fmean(values):.1f}{deviation}"


def table(runs: dict[tuple[str, str], list[Path]], part: str) -> str:
    rows = [["Protocol", "Method", *MEASURES.values(), "PFLOP"], ["---"] * (len(MEASURES) + 3)]
    for (protocol, method), folders in runs.items():
        last = [reports(folder)[-1] for folder in folders]
        cells = [spread([each["scores"][part].get(name) for each in last]) for name in MEASURES]
        name = "labels only" if method == "supervised" else f"`{method}`"
        rows.append([PROTOCOLS[protocol].title, name, *cells, f"{last[0]['flops'] / 1e15:.2g}"])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def main(arguments: list[str] | None = None) -> None:
    methods = dict.fromkeys(BASELINES + sum((each.methods for each in PROTOCOLS.values()), ()))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_dir", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--updates", type=int, default=2000)
    parser.add_argument("--splits", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--protocols", nargs="+", choices=PROTOCOLS, default=list(PROTOCOLS))
    parser.add_argument("--methods", nargs="+", choices=methods, default=list(methods))
    parser.add_argument("--valid", type=int, help="hold out this many images, and report on them")
    options = parser.parse_args(arguments)
    part = "valid" if options.valid else "test"
    shared = [*network_and_optimiser(), f"--data_dir={options.data_dir}"]
    shared += [f"--train_steps={options.updates}", f"--cache_dir={options.folder / 'cache'}"]
    shared += ["--report_kimg=1024", "--keep_ckpt=1"]

    runs: dict[tuple[str, str], list[Path]] = {}
    for split in options.splits:
        for name in options.protocols:
            protocol = PROTOCOLS[name]
            dataset = f"cifar10.{split}@{protocol.labels}-{options.valid or 1}"
            data = [f"--dataset={dataset}", *protocol.flags.split()]
            for method in (x for x in BASELINES + protocol.methods if x in options.methods):
                run = options.folder / f"{options.updates}_updates" / name / method / dataset
                if not (run / "export" / "1").exists():
                    timed_training([*shared, *data, *method_flags(method)], run, part)
                runs.setdefault((name, method), []).append(run)
    print(f"\nPercent on the {part} images after {options.updates:,} updates, as the mean and")
    print(f"standard deviation over the splits {options.splits}.\n\n{table(runs, part)}")


if __name__ == "__main__":
    main()
