"""`make test-gpu`: runs the tests marked `gpu` on this machine's GPUs, then the speed table.

Other arguments go to benchmarks/replay/speed.py.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

# It runs in a process of its own, since TensorFlow never gives a card's memory back.
_SURVEY = """
import remixmatch_tf.support.startup
remixmatch_tf.support.startup.load_tensorflow_quietly()
from remixmatch_tf.support import machine
print(machine.has_gpu(), machine.suited_precision())
"""
_MARKED_FILES = ["tests/gpu", "tests/training/test_golden.py"]


def main():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--rehearse", action="store_true", help="use the CPU, and small batches")
    parser.add_argument("--torch", help="a Python that has PyTorch, to add its rows to the table")
    options, for_speed = parser.parse_known_args()
    if options.rehearse:
        os.environ["CUDA_VISIBLE_DEVICES"] = "-1"
        for_speed = ["--batch=2", *for_speed]
    survey = subprocess.check_output([sys.executable, "-c", _SURVEY], cwd=ROOT, text=True)
    has_gpu, precision = survey.split()[-2:]
    if has_gpu == "True":
        os.environ["TEST_ON_GPU"] = "1"
    elif not options.rehearse:
        print(
            "Skipped, since TensorFlow sees no GPU. If there is an NVIDIA card, install the cuda "
            "extra. `make test-gpu FLAGS=--rehearse` runs the same checks on the CPU."
        )
        return 0
    tests = [sys.executable, "-m", "pytest", "-v", "-rs", "-m", "gpu", *_MARKED_FILES]
    peer = f"--torch={options.torch}" if options.torch else "--alone"
    speed = [
        sys.executable,
        "benchmarks/replay/speed.py",
        f"--precision={precision}",
        peer,
        *for_speed,
    ]
    # The table is worth having even if a test fails.
    statuses = [subprocess.call(command, cwd=ROOT) for command in (tests, speed)]
    return int(any(statuses))


if __name__ == "__main__":
    sys.exit(main())
