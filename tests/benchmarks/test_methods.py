"""The table of later methods, with a stand-in for training."""

import json

from tiny import ROOT

from remixmatch_tf.cli.arguments import expand
from remixmatch_tf.cli.train import resolve


def test_all_runs_are_alike_but_for_the_method_and_none_is_repeated(monkeypatch, tmp_path, capsys):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    methods, configs = __import__("methods"), []

    def pretend(flags, run, part):
        configs.append(resolve(expand(flags)).config)
        scores = {"mean_recall": 50 + 2 * ("cifar10.2" in run.name)}
        report = {"flops": 3e13, "scores": {part: scores}}
        (run / "export/1").mkdir(parents=True)
        (run / "stats").mkdir()
        (run / "stats/history.json").write_text(json.dumps({"reports": [report]}))

    monkeypatch.setattr(methods, "timed_training", pretend)
    for _ in range(2):
        methods.main([str(tmp_path), str(tmp_path), "--splits", "1", "2"])
    assert len(configs) == 2 * (7 + 5 + 5 + 3)
    assert len({each.algorithm_name for each in configs}) == 9 + 2
    assert "| 250 labels | `dash` | 51.0 ± 1.4 |  |  | 0.03 |" in capsys.readouterr().out

    fast = resolve(expand(["--preset=fast_cpu"])).config
    for config in configs:
        assert (config.architecture, config.optimizer) == (fast.architecture, fast.optimizer)
        assert config.schedule == configs[0].schedule
    with_pool = [each for each in configs if each.uses_pool]
    assert len({(x.plan.labeled, x.plan.views[:2], x.algorithm.uratio) for x in with_pool}) == 1
    assert configs[0].plan.labeled.is_strong
    assert not any(each.run.compare for each in configs)
