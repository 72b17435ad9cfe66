"""Prepares everything for replay_host.py, as one file. Other flags are train.py's, for fast_gpu."""

import argparse
import sys
import tempfile
from pathlib import Path

import remixmatch_tf  # noqa: F401 - it picks TensorFlow's kernels, so it must load first

# isort: split
import speed
from replay_archive import pack
from replay_export import export_bundle
from replay_host import ARCHIVE, BASELINE, RECIPE
from tf_features import export_features
from tf_step import export_for_timing

from remixmatch_tf.cli.arguments import expand
from remixmatch_tf.cli.train import resolve
from remixmatch_tf.support import files
from remixmatch_tf.support.errors import UserError

# The precision is named, since the recipe's own would be the one that suits this machine.
_PRECISION = "bfloat16"
_RECIPE_FLAGS = ["--preset=fast_gpu", "--dataset=cifar10_jpeg.1@250-1", f"--precision={_PRECISION}"]


def prepare(options: argparse.Namespace, flags: list[str]) -> None:
    archive = options.archive
    if archive.exists():
        raise UserError(f"{archive} exists. Delete it, or give another --archive.")
    files.check_writable(archive, "--archive")
    given = [f"--data_dir={options.data_dir}", f"--batch={options.batch}", *flags]
    config = resolve(expand([*_RECIPE_FLAGS, *given])).config
    data = config.data.load()
    with tempfile.TemporaryDirectory() as scratch, files.staged(archive) as draft:
        folder = Path(scratch)
        for name, own in ((RECIPE, config), (BASELINE, config.labels_only())):
            print(f"Exporting {name}.", flush=True)
            export_bundle(own, data, folder / name)
        for algorithm in options.algorithms:
            case = speed.Case(algorithm, _PRECISION, options.batch)
            if algorithm == speed.FEATURES:
                print("Exporting the features.", flush=True)
                export_features(case.bundle(folder, True), options.batch)
                continue
            for augments in (True, False):
                print(f"Exporting {case.bundle(folder, augments).name}.", flush=True)
                export_for_timing(case.flags(augments), case.bundle(folder, augments))
        print("Packing.", flush=True)
        images = options.data_dir / config.data.dataset.partition(".")[0]
        settings = {"algorithms": options.algorithms, "precision": _PRECISION}
        pack(folder, settings | {"batch": options.batch}, sorted(images.rglob("*.jpg")), draft)
        if (mib := draft.stat().st_size / 2**20) > options.most_mib:
            raise UserError(
                f"The archive would take {mib:.1f} MiB, and --most_mib is {options.most_mib:g}. "
                "Raise that, or use a smaller network or a set of .jpg files that need no resizing."
            )
    print(
        f"Wrote {archive}, of {mib:.1f} MiB. On the host: python3 benchmarks/replay/replay_host.py"
    )


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("data_dir", type=Path, help="holds cifar10_jpeg/{train,test}")
    parser.add_argument("--archive", type=Path, default=ARCHIVE, help="a new file to write")
    parser.add_argument("--most_mib", type=float, default=56, help="refuse a larger archive")
    speed.add_case_arguments(parser)
    try:
        prepare(*parser.parse_known_args(arguments))
    except UserError as error:
        sys.exit(f"Error: {error}")


if __name__ == "__main__":
    main(sys.argv[1:])
