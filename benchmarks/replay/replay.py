"""Runs a bundle from replay_export.py with JAX alone: times it, or trains with --output."""

import json
import math
import sys
import time
from pathlib import Path

import numpy as np
from timing import contender_parser, print_timing

FORMAT = 1

_MOST_UPDATES_PER_POINT = 128


class Replay:
    def __init__(self, bundle: Path) -> None:
        # Imported here, so that the exporter can read FORMAT without JAX.
        import jax
        from jax.extend import backend

        self.manifest = json.loads((bundle / "manifest.json").read_text(encoding="utf-8"))
        if self.manifest["format"] != FORMAT:
            sys.exit(f"{bundle} is of another version. Export it again.")
        jax.config.update("jax_enable_x64", True)
        self.device = jax.devices()[0]
        self.put = lambda array: jax.device_put(np.array(array), self.device)
        self.compile = lambda name: backend.get_backend().compile_and_load(
            (bundle / name).read_text(encoding="utf-8"),
            [self.device],
            backend.get_compile_options(1, 1),
        )
        with np.load(bundle / "arrays.npz", allow_pickle=False) as archive:
            self.arrays = dict(archive)
        began = time.monotonic()
        self._step = self.compile("step.mlir")
        self.compile_seconds = time.monotonic() - began
        self.restart()

    def restart(self, updates: int | None = None) -> None:
        """From the exported state, and with another length if given."""
        self.values = {name: self.put(self.arrays[name]) for name in self.manifest["parameters"]}
        if updates:
            self.values["duration"] = self.put(np.float32(updates * self.manifest["batch"]))

    def update(self) -> object:
        """Returns the metrics, without waiting for the device."""
        metrics, *changed = self._step.execute(list(self.values.values()))
        self.values.update(zip(self.manifest["results"], changed, strict=True))
        return metrics

    def wait(self) -> None:
        self.values["updates"].block_until_ready()

    def state(self) -> dict[str, np.ndarray]:
        current = self.arrays | self.values
        return {name: np.array(current[name]) for name in self.manifest["state"]}


class Scorer:
    def __init__(self, replay: Replay) -> None:
        self._replay, self._classes = replay, replay.compile("evaluation.mlir")

    def __call__(self, state: dict[str, np.ndarray]) -> dict[str, float | None]:
        manifest = self._replay.manifest
        values = [self._replay.put(state[name]) for name in manifest["inference_state"]]
        return {part: self._accuracy(part, values) for part in manifest["parts"]}

    def _accuracy(self, part: str, values: list) -> float | None:
        replay, size = self._replay, self._replay.manifest["eval_batch"]
        images, labels = replay.arrays[f"{part}/images"], replay.arrays[f"{part}/labels"]
        if not len(labels):
            return None
        rows = np.arange(math.ceil(len(labels) / size) * size).reshape(-1, size) % len(labels)
        found = [self._classes.execute([replay.put(images[each]), *values])[0] for each in rows]
        return 100 * int(np.sum(np.concatenate(found)[: len(labels)] == labels)) / len(labels)


def updates_within(replay: Replay, scorer: Scorer, deadline: float) -> int:
    """Times both kinds of work, for a twentieth of what is left."""
    manifest = replay.manifest
    replay.update()
    scorer(replay.state())
    began = time.monotonic()
    scorer(replay.state())
    report, began, count = time.monotonic() - began, time.monotonic(), 0
    while not count or time.monotonic() - began < (deadline - began) / 20:
        for _ in range(8):
            replay.update()
        replay.wait()
        count += 8
    update, left = (time.monotonic() - began) / count, deadline - time.monotonic() - report
    if manifest["report_images"]:
        update += report * manifest["batch"] / manifest["report_images"]
    else:
        left -= report * manifest["default_reports"]
    if left < update:
        sys.exit("The time budget leaves no time to train. Export with a larger one.")
    return int(left / update)


def train(replay: Replay, output: Path, started: float, given_updates: int | None) -> None:
    """Rewrites `output` at each report, so that a replay which is cut short can be collected."""
    manifest, scorer = replay.manifest, Scorer(replay)
    updates, batch = manifest["updates"], manifest["batch"]
    if manifest["seconds"]:
        updates = given_updates or updates_within(replay, scorer, started + manifest["seconds"])
        replay.restart(updates)
    period = manifest["report_images"] or math.ceil(updates * batch / manifest["default_reports"])
    log = {"format": FORMAT, "device": replay.device.device_kind, "updates": updates}
    log |= {name: manifest[name] for name in ("flags", "data_fingerprint")}
    log |= {"points": {}, "reports": []}
    pending = []
    for done in range(1, updates + 1):
        pending.append(replay.update())
        reports = done * batch % period < batch or done == updates
        if reports or len(pending) == _MOST_UPDATES_PER_POINT:
            log["points"][done] = np.mean(pending, 0).tolist()
            pending.clear()
        if reports:
            state = replay.state()
            if not all(np.isfinite(array).all() for array in state.values()):
                sys.exit(f"The model stopped being finite by update {done}. Lower --lr.")
            seconds = round(time.monotonic() - started, 2)
            log["reports"].append({"updates": done, "seconds": seconds} | scorer(state))
            print(log["reports"][-1], flush=True)
            draft = output.with_name(f".{output.name}.partial")
            with draft.open("wb") as file:
                np.savez(file, **state, log=json.dumps(log))
            draft.replace(output)


def main() -> None:
    started, parser = time.monotonic(), contender_parser(__doc__)
    parser.add_argument("bundle", type=Path)
    parser.add_argument("--output", type=Path, help="a new .npz for replay_collect.py")
    parser.add_argument("--updates", type=int, help="a length in place of the bundle's time budget")
    options = parser.parse_args()
    if not (options.bundle / "manifest.json").is_file():
        parser.error(f"{options.bundle} is not a folder from replay_export.py.")
    if options.output and (options.output.exists() or not options.output.parent.is_dir()):
        parser.error("--output must be a new file in a folder that exists.")
    replay = Replay(options.bundle)
    if options.output:
        train(replay, options.output, started, options.updates)
        return
    device = replay.device
    peak = (lambda: device.memory_stats()["peak_bytes_in_use"]) if device.memory_stats() else None
    timing = (options.samples, device.device_kind, peak, replay.compile_seconds)
    print_timing(replay.update, replay.wait, *timing)


if __name__ == "__main__":
    main()
