"""--time_budget, on a clock that only the run's own work advances."""

import json
import shutil

import numpy as np
import pytest
from tiny import NETWORK, assert_identical, final_state, random_data

import remixmatch_tf as rm
from remixmatch_tf.config.defaults import configure
from remixmatch_tf.config.lengths import Lengths
from remixmatch_tf.config.options import Schedule, budget_seconds
from remixmatch_tf.reporting import results
from remixmatch_tf.runs import checkpoints, resume
from remixmatch_tf.runs.folder import Record, RunFolder
from remixmatch_tf.training.budget import costs as time_budget
from remixmatch_tf.training.budget.costs import Costs
from remixmatch_tf.training.budget.replanning import Replanner
from remixmatch_tf.training.clock import Clock
from remixmatch_tf.training.evaluation import Evaluator
from remixmatch_tf.training.trainer import Trainer

# Every schedule follows the length, so a wrong plan shows in the weights.
FLAGS = {**NETWORK, "batch": 64, "strong": "none", "lr_schedule": "cosine", "ema_span": 0.1}
FLAGS |= {"bn_span": 0.1, "report_kimg": 2, "save_kimg": 1, "keep_ckpt": 0, "quiet": True}


class KilledError(Exception):
    pass


class Machine:
    """An update takes a second and a scored image 10 ms, times `slowness` after `drifts_at`."""

    def __init__(self, drifts_at=0.0, slowness=1.0):
        self.drifts_at, self.slowness = drifts_at, slowness
        self.now, self.dies_at = 0.0, np.inf

    def seconds(self):
        return self.now

    def work(self, seconds):
        if self.now >= self.dies_at:
            raise KilledError
        self.now += seconds * (self.slowness if self.now >= self.drifts_at else 1)

    def train(self, folder, algorithm="supervised", **flags):
        self.now = 0.0
        return rm.train(algorithm, data=random_data(), run_dir=folder, **FLAGS | flags)

    def rerun(self, folder, into):
        self.now, flags = 0.0, rm.read_flags(f"--flagfile={folder / 'flags.cfg'}")
        assert "time_budget" not in flags
        return rm.train(data=random_data(), **flags, run_dir=into, quiet=True)


@pytest.fixture
def machine(monkeypatch):
    machine, update, results = Machine(), Trainer.update, Evaluator._results

    def timed_update(trainer):
        machine.work(1)
        update(trainer)

    def timed_results(evaluator, state, images):
        machine.work(0.01 * len(images))
        return results(evaluator, state, images)

    monkeypatch.setattr(Clock, "seconds", lambda clock: machine.now + clock.earlier_seconds)
    monkeypatch.setattr(Trainer, "update", timed_update)
    monkeypatch.setattr(Evaluator, "_results", timed_results)
    return machine


def plans(folder):
    return Lengths.of_rounds(RunFolder(folder).record().settings["train_plan"])[-1].plans


def curve(folder):
    reports = json.loads((folder / "stats/history.json").read_text())["reports"]
    return [(each["updates"], each["test"], each["flops"]) for each in reports]


@pytest.mark.parametrize(("text", "seconds"), [("90s", 90), ("1.5m", 90), ("1d1h30m", 91800)])
def test_budget_units(text, seconds):
    assert budget_seconds(text) == seconds


def test_a_budget_pays_for_everything_in_the_run():
    schedule = Schedule(batch=32, time_budget="1000s", report_kimg=1, save_kimg=2)
    costs = Costs(update=0.5, evaluation=16, checkpoint=32, closing=25)
    assert time_budget.updates_within(schedule, costs, Machine(), 0) == 640
    late = Machine()
    late.now = 100
    # 576 updates take 288 s, and so do their 18 evaluations and their 9 checkpoints.
    assert time_budget.updates_within(schedule, costs, late, 0) == 576
    late.now = 990
    with pytest.raises(rm.UserError, match="leaves no time"):
        time_budget.updates_within(schedule, costs, late, 0)


@pytest.mark.parametrize("seed", range(40))
def test_plans_keep_to_the_budget_whenever_the_speed_changes_by_a_third(seed):
    random = np.random.default_rng(seed)
    machine = Machine(random.uniform(0, 600), random.choice([2 / 3, 3 / 4, 4 / 3, 3 / 2]))
    true = Costs(10 ** random.uniform(-1, 0.5), random.uniform(0, 12), random.uniform(0, 1), 5)
    guess = Costs(true.update * random.uniform(0.5, 2), true.evaluation, 0.1, 4)
    periods = {name: random.choice([0, 4, 64]) for name in ("report_kimg", "save_kimg")}
    schedule = Schedule(batch=16, time_budget="10m", **periods)
    schedule = schedule.following(f"0:{time_budget.updates_within(schedule, guess, machine, 0)}")
    planner, done = Replanner(guess, 600, machine, lambda _: None), 0
    while done < schedule.updates:
        machine.work(true.update)
        done += 1
        for work, kimg in zip(("evaluation", "checkpoint"), periods.values(), strict=True):
            if schedule.is_due(kimg, done):
                with planner.timing(work):
                    machine.work(getattr(true, work))
        if planner.is_due(schedule, done):
            schedule = planner.replanned(schedule, done)
    machine.work(true.closing)
    assert machine.now == pytest.approx(600, rel=0.05)
    assert len(schedule.lengths.plans) < 50


@pytest.mark.parametrize(
    "plan", ["0:100,50:200,60:90", "0:1000,10:300,290:295", "0:50000,1000:9000,8000:30000"]
)
def test_progress_neither_jumps_nor_goes_back(plan):
    schedule = Schedule(batch=16, train_plan=plan)
    progress = [16 * done / schedule.duration_at(done) for done in range(schedule.updates)]
    assert np.diff(progress).min() > -1e-3
    assert np.diff(progress).max() < 0.03
    assert 0.97 < progress[-1] < 1.001
    # What is planned later cannot have changed an earlier update.
    earlier = Schedule(batch=16, train_plan=plan.rpartition(",")[0])
    since = schedule.lengths.plans[-1].since
    assert all(earlier.duration_at(n) == schedule.duration_at(n) for n in range(0, since, 7))


@pytest.mark.parametrize(
    "plan", ["9", "0:0", "1:9", "0:9,", "0:9,9:20", "0:9,5:5", "0:9,5:9,4:9", "0:9/", "0:-1", "0:٣"]
)
def test_a_malformed_plan_is_refused(plan):
    with pytest.raises(rm.UserError, match="UPDATE:LENGTH"):
        Schedule(train_plan=plan)


def test_a_recorded_plan_keeps_its_meaning():
    """Half of the schedules are done after 50 updates, and the rest takes 200."""
    schedule = Schedule(batch=10, train_plan="0:100,50:250")
    assert [schedule.duration_at(done) for done in (0, 49, 50, 150)] == [1000, 1000, 1000, 2000]
    assert (schedule.updates, schedule.period(0)) == (250, 50)


def test_a_plan_is_one_of_the_lengths_and_has_to_fit_the_rounds():
    config = configure("supervised", {"train_plan": "0:5/0:9,3:8"})
    assert config.schedule.updates == 8
    with pytest.raises(rm.UserError, match="Give --rounds=2"):
        config.check_complete()
    assert not configure("supervised", {"train_plan": "0:5", "train_steps": 3}).schedule.train_plan


def test_another_plan_with_the_same_end_is_refused_by_name(tmp_path):
    stored = Record({"train_plan": "0:9,3:8"}, [], 8, {}, "", [8, 8, 3], [], {})
    other = Schedule(train_plan="0:20,3:8")
    assert not resume.has_same_length(stored, other)
    with pytest.raises(rm.UserError, match=r"not --train_plan=0:20,3:8\. It began with .*0:9,3:8"):
        resume.check_new_length(stored, other, tmp_path, extend=False, done=5)


@pytest.mark.slow
@pytest.mark.parametrize("slowness", [2 / 3, 3 / 2])
def test_a_run_ends_on_time_and_its_flagfile_repeats_it(machine, tmp_path, slowness):
    machine.drifts_at, machine.slowness = 60, slowness
    machine.train(tmp_path / "run", time_budget="2m")
    assert machine.now == pytest.approx(120, rel=0.05)
    first, *_, last = plans(tmp_path / "run")
    assert (last.updates > first.updates) == (slowness < 1)

    machine.rerun(tmp_path / "run", tmp_path / "rerun")
    assert_identical(final_state(tmp_path / "run"), final_state(tmp_path / "rerun"))
    assert curve(tmp_path / "run") == curve(tmp_path / "rerun")
    assert "train_plan" not in str([run.settings for run in results.collect([tmp_path])[0]])


@pytest.mark.slow
def test_a_kill_between_a_plan_and_a_checkpoint_loses_neither(machine, tmp_path):
    run, machine.drifts_at, machine.slowness, machine.dies_at = tmp_path / "run", 40, 1.5, 63
    with pytest.raises(KilledError):
        machine.train(run, time_budget="2m")
    before, saved = plans(run), checkpoints.newest(run / "tf", print)
    assert before[-1].since > saved.state["updates"]
    stale = shutil.copytree(run, tmp_path / "stale")

    machine.dies_at, machine.slowness = np.inf, 1
    machine.train(run, time_budget="120s")
    assert saved.seconds + machine.now == pytest.approx(120, rel=0.05)
    assert plans(run)[: len(before)] == before != plans(run)
    end = final_state(machine.rerun(run, tmp_path / "rerun").run_dir)
    assert_identical(final_state(run), end)

    # The recorded plans stand on a machine of any speed, and even for a flagfile that lacks some.
    machine.slowness = 3
    for go_on in (lambda: machine.train(run, time_budget="2m"), lambda: machine.rerun(stale, run)):
        for path in checkpoints.listing(run / "tf")[-3:]:
            path.unlink()
        go_on()
        assert_identical(final_state(run), end)

    with pytest.raises(rm.UserError, match=r"began with --time_budget=2m\. Add --extend"):
        machine.train(run, time_budget="9m")
    machine.train(run, time_budget="9m", extend=True)
    assert final_state(run)["updates"] == plans(run)[-1].updates > end["updates"]


@pytest.mark.slow
def test_rounds_and_a_comparison_share_the_budget(machine, tmp_path):
    run, machine.drifts_at, machine.slowness = tmp_path / "run", 50, 4 / 3
    flops = machine.train(run, time_budget="4m", rounds=2, compare=True).flops
    assert machine.now == pytest.approx(240, rel=0.05)
    assert checkpoints.newest(run / "round_1/tf", print).seconds == pytest.approx(80, rel=0.05)
    assert machine.rerun(run, tmp_path / "rerun").flops == flops
    for part in ("round_1", "."):
        assert_identical(final_state(run / part), final_state(tmp_path / "rerun" / part))


@pytest.mark.slow
def test_a_job_from_before_plans_keeps_its_first_length(machine, tmp_path):
    """Such a job's records have the budget, and the number of updates that it gave."""
    machine.train(tmp_path, train_steps=40, rounds=2)
    end = final_state(tmp_path)
    for folder, budget in ((tmp_path, "2m"), (tmp_path / "round_1", "60s")):
        record = json.loads((folder / "run.json").read_text())
        del record["settings"]["train_steps"]
        record["settings"]["time_budget"] = budget
        (folder / "run.json").write_text(json.dumps(record))
    shutil.rmtree(tmp_path / "export")
    for path in checkpoints.listing(tmp_path / "tf")[1:]:
        path.unlink()
    machine.train(tmp_path, time_budget="2m", rounds=2)
    assert_identical(final_state(tmp_path), end)
