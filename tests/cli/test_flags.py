import pytest
from tiny import random_data

from remixmatch_tf.algorithms import ALGORITHMS
from remixmatch_tf.cli.arguments import expand
from remixmatch_tf.cli.train import resolve
from remixmatch_tf.config.config import SHARED_FLAGS
from remixmatch_tf.config.defaults import configure
from remixmatch_tf.datasets.screening import Screening
from remixmatch_tf.job.task import Task
from remixmatch_tf.runs.naming import original_folder
from remixmatch_tf.runs.records import record_of


def config_of(line):
    return resolve(expand(line.split())).config


def settings(line):
    return config_of(line).values()


def includes(values, **expected):
    assert {name: values.get(name) for name in expected} == expected


ADAM = {"optimizer": "adam", "lr": 0.002, "wd": 0.02, "dataset": "cifar10.3@250-5000"}
SGD = {"optimizer": "sgd", "lr": 0.03, "wd": 0.0005, "dataset": "cifar10.3@250-1"}
FULL = {**ADAM, "wd": 0.002, "dataset": "cifar10-1", "augment": "d.d", "strong": "none"}


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("", {**ADAM, "K": 1, "beta": 0.75, "w_match": 1.5, "redux": "1st", "strong": "cta"}),
        ("", {"batch": 64, "train_kimg": 65536, "report_kimg": 64, "keep_ckpt": 50, "ema": 0.999}),
        ("--strong=none", {"redux": "swap"}),
        ("--algorithm=mixmatch", {**ADAM, "beta": 0.5, "w_match": 100, "strong": "none"}),
        ("--algorithm=mixmatch --strong=cta", {"beta": 0.75}),
        ("--algorithm=fixmatch", {**SGD, "uratio": 7, "augment": "d.d.d", "cutout": True}),
        ("--algorithm=fixmatch --strong=randaugment", {"augment": "d.d.rac"}),
        ("--algorithm=fixmatch --augment=d.d.aac", {"strong": "autoaugment"}),
        ("--algorithm=fixmatch --strong=cta --augment=d.d.rac", {"strong": "randaugment"}),
        ("--algorithm=fixmatch --augment=d.d.rac --strong=cta", {"strong": "cta"}),
        ("--algorithm=fixmatch --optimizer=adam", {"lr": 0.002, "lr_schedule": "constant"}),
        ("--algorithm=uda", {**SGD, "augment": "d.d.rac", "strong": "randaugment", "tsa": "no"}),
        ("--algorithm=uda --augment=d.d.d", {"strong": "none", "cutout": False}),
        ("--algorithm=mean_teacher", {**ADAM, "consistency_weight": 50, "warmup_pos": 0.4}),
        ("--algorithm=pi_model", {**ADAM, "consistency_weight": 10, "augment": "d.d.d"}),
        ("--algorithm=pseudo_label", {"consistency_weight": 1, "threshold": 0.95}),
        ("--algorithm=vat", {"vat": 0.3, "vat_eps": 6, "entmin_weight": 0.06, "augment": "d.d"}),
        ("--algorithm=ict", {**ADAM, "consistency_weight": 50, "beta": 0.5}),
        ("--algorithm=mixup --optimizer=sgd", {"lr": 0.03, "wd": 0.0005, "wd_mode": "l2"}),
        ("--algorithm=supervised", {**FULL, "smoothing": 0.001}),
        ("--algorithm=supervised --optimizer=sgd", {"wd": 0.0005}),
        ("--algorithm=supervised_mixup", {**FULL, "beta": 0.5}),
        ("--preset=quickstart --algorithm=fixmatch", {"optimizer": "adam", "lr": 0.005}),
        ("--train_steps=5 --train_kimg=2", {"train_steps": None, "train_kimg": 2}),
        ("--train_kimg=2 --train_steps=5", {"train_steps": 5, "train_kimg": None}),
        ("--train_steps=5 --train_kimg=2 --train_steps=7", {"train_steps": 7}),
        ("--train_steps=5 --time_budget=1h30m", {"train_steps": None, "time_budget": "1h30m"}),
        ("--train_steps=5 --time_budget=", {"train_steps": 5, "time_budget": None}),
        ("--time_budget=9s --train_kimg=2", {"time_budget": None, "train_kimg": 2}),
        ("--preset=quickstart --labeled=/a", {"dataset": "", "p_unlabeled": "labels"}),
        ("--labeled=/a --test=/b --dataset=x-1", {"dataset": "x-1", "labeled": "", "test": ""}),
        ("--lr 0.1 -batch 8 --nouse_dm --use_xe=false", {"lr": 0.1, "batch": 8, "use_xe": False}),
    ],
)
def test_defaults(line, expected):
    includes(settings(line), **expected)


def test_a_flag_has_one_type_in_all_algorithms():
    kinds = {name: flag.kind for name, flag in SHARED_FLAGS.items()}
    for algorithm in ALGORITHMS.values():
        for name, flag in algorithm.flags().items():
            assert name not in SHARED_FLAGS
            assert kinds.setdefault(name, flag.kind) is flag.kind, name


@pytest.mark.parametrize(
    "run",
    [
        "--dataset=svhn.1@40-1 --K=4",
        "--preset=quickstart",
        "--algorithm=fixmatch --uratio=3 --lr=0.1",
        "--algorithm=uda --augment=ra.d.rac",
        "--algorithm=mixmatch",
        "--labeled=/photos --nocolor_ops",
        "--algorithm=mixmatch --strong=cta --cta_variant=paper",
        "--dataset=svhn.1@40-1 --strong=randaugment",
    ],
)
def test_supervised_matches_the_run_that_it_is_added_to(run, command, tmp_path):
    (tmp_path / "run.cfg").write_text(command("train", *run.split(), "--dry_run").out)
    original = config_of(run)
    for line in (run, f"--flagfile={tmp_path / 'run.cfg'}"):
        baseline = config_of(f"{line} --algorithm=supervised")
        assert (baseline.data, baseline.architecture) == (original.data, original.architecture)
        assert baseline.plan.labeled == original.plan.labeled
        includes(baseline.values(), lr=original.optimizer.lr, wd=original.optimizer.wd)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_dry_run_prints_a_flagfile_that_gives_the_same_settings(algorithm, command, tmp_path):
    line = f"--algorithm={algorithm} --dataset=absent.1@7-2 --noflip"
    (tmp_path / "dry.cfg").write_text(command("train", *line.split(), "--dry_run").out)
    again = resolve(expand(["--flagfile=dry.cfg"]))
    assert again.config == config_of(line)
    assert not [notice for notice in again.notices if "takes its data" not in notice]
    assert [path.name for path in tmp_path.iterdir()] == ["dry.cfg"]


def test_flagfiles_nest_from_their_own_folder_as_editors_save_them(command, tmp_path):
    (tmp_path / "my flags").mkdir()
    (tmp_path / "my flags/base.cfg").write_bytes(
        b"\xef\xbb\xbf--K=3\r\n\r\n# note\r\n--lr=0.5 \r\n"
    )
    (tmp_path / "my flags/top.cfg").write_text("--flagfile=base.cfg\n--lr=0.25\n--rerun=a b")
    printed = command("train", "--K=9", "--flagfile", "my flags/top.cfg", "--dry_run").out
    assert {"--K=3", "--lr=0.25", "--rerun=a b"} <= set(printed.splitlines())


@pytest.mark.parametrize(
    ("line", "notice"),
    [
        ("--preset=quickstart --algorithm=fixmatch", "fixmatch ignores --K, --warmup_kimg"),
        ("--algorithm=fixmatch --wu=2 --algorithm=supervised", "supervised ignores --wu"),
        ("--algorithm=vat --smoothing=0.2", "nothing depends on --smoothing"),
        ("--algorithm=fixmatch --p_unlabeled=1,2", "nothing depends on --p_unlabeled"),
        ("--algorithm=mixmatch --p_unlabeled=1,2", "ignores --p_unlabeled"),
        ("--shuffle=10 --para_parse=2 --para_augment=3", "--shuffle, --para_parse, --para_augment"),
        ("--algorithm=fixmatch --augment=d.rac.d", "view 0 gets only the flip and shift"),
        ("--algorithm=fixmatch --augment=rac.d.d", "no unlabelled view gets randaugment"),
        ("--algorithm=pseudo_label --augment=d.d.rac", "no unlabelled view gets randaugment"),
        ("--lr_schedule=linear", "The learning rate rises"),
        ("--momentum=0.5", "nothing depends on --momentum"),
    ],
)
def test_notices(line, notice, command):
    assert notice in command("train", *line.split(), "--dry_run").err


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--algorithm=fixmach", "Did you mean fixmatch?"),
        (
            "--algorithm=fixmatch --w_rot=1",
            "--w_rot belongs to remixmatch, crmatch, quickmatch, not to",
        ),
        ("--uratio=3", "belongs to fixmatch, uda, flexmatch"),
        ("--filtres=3", "Did you mean --filters?"),
        ("--batch=many", "--batch=many: must be a whole number"),
        ("--batch=0", "--batch=0: must be at least 1"),
        ("--batch", "--batch needs a value"),
        ("--nobatch", "--batch needs a value"),
        ("--lr=nan", "--lr=nan: must be a finite number"),
        ("--lr -1", "must be above 0"),
        ("--ema=1", "at least 0 and below 1"),
        ("--whiten=maybe", "must be true or false"),
        ("--precision=half", "one of float32, bfloat16, float16"),
        ("--augment=d", "two or three fields"),
        ("--augment=d.d.q", "no field 'q'"),
        ("--p_unlabeled=1,x", "one weight per class"),
        ("--rerun=../up", "plain folder name"),
        ("--K=2 stray", "stray is not a flag"),
        ("--flagfile=absent.cfg", "--flagfile=absent.cfg: No such file"),
        ("--preset=quikstart", "Did you mean quickstart?"),
        ("--preset=ablations/", "fixmatch_adam, "),
        ("--dataset=cifar10", "<set>.<seed>@<labels>-<valid>"),
        ("--time_budget=30", "such as 90s, 30m"),
        ("--time_budget=0m", "such as 90s, 30m"),
        ("--unlabeled=pool", "--unlabeled goes with --labeled"),
        ("--labeled=absent", "--labeled: "),
        ("--dataset=", "--dataset is empty"),
        ("--dataset=mnist5.1@40-1", "mnist5k"),
        ("--dataset=mnist5k.1@9999-1", "9999"),
        ("--preset=quickstart --p_unlabeled=1,2", "has 2 weights, but the data has 10"),
        ("--preset=quickstart --replicas=2 --batch=7", "multiple of 2"),
        ("--preset=quickstart --run_dir=/dev/null/run", "Choose another --run_dir"),
        ("--preset=quickstart --eval_ckpt=absent", "--eval_ckpt: there is no absent"),
    ],
)
def test_a_mistake_gets_one_message_and_leaves_nothing(line, message, command, tmp_path):
    printed = command("train", *line.split(), status=2)
    assert message in printed.err
    assert (printed.err.count("Error:"), printed.out) == (1, "")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("method", ["iomatch", "simpro"])
def test_own_images_replace_a_preset_s_protocol_but_not_a_typed_one(method, command):
    preset = f"--preset=uneven/{method}_cifar10"
    config = config_of(f"{preset} --labeled=photos")
    assert (config.algorithm_name, config.data.dataset) == (method, "")
    assert not config.data.protocol()
    printed = command("train", preset, "--pool_skew=5", "--labeled=photos", "--dry_run", status=2)
    assert "--pool_skew draws from a --dataset" in printed.err


def test_a_flagfile_that_includes_itself(command, tmp_path):
    (tmp_path / "loop.cfg").write_text("--flagfile=loop.cfg")
    assert "includes itself" in command("train", "--flagfile=loop.cfg", status=2).err


def test_data_dir_defaults_to_ml_data(monkeypatch, tmp_path):
    monkeypatch.setenv("ML_DATA", str(tmp_path))
    assert settings("")["data_dir"] == str(tmp_path)


def folder(line):
    config, data = config_of(line), random_data((32, 32, 3), 10)
    config = config.fitted(data.image_shape)
    record = record_of(config, Screening.of(data), Task.of(config, data, None).classifier)
    return original_folder(config, record).as_posix()


CTA = "CTAugment_depth2_th0.80_decay0.990"
FIXMATCH = (
    "_archresnet_batch64_confidence0.95_filters32_lr0.03_nclass10_repeat4_scales3_uratio7"
    "_wd0.0005_wu1.0"
)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("--algorithm=fixmatch", f"cifar10.d.d.d.3@250-1/{CTA}/FixMatch{FIXMATCH}"),
        (
            "--algorithm=fixmatch --augment=d.d.rac",
            f"cifar10.d.d.rac.3@250-1/FixMatch_RA{FIXMATCH}",
        ),
        (
            "--algorithm=fixmatch --rerun=b --seed=2 --T=0.5 --train_kimg=9",
            f"cifar10.d.d.d.3@250-1/{CTA}/b/FixMatch{FIXMATCH}_T0.5_seed2",
        ),
        (
            "--K=4 --p_unlabeled=1,1,1,1,1,1,1,1,1,2",
            f"cifar10.d.d.d.3@250-5000/1,1,1,1,1,1,1,1,1,2/{CTA}/CTAReMixMatch_K4_archresnet_batch64"
            "_beta0.75_filters32_lr0.002_nclass10_redux1st_repeat4_scales3_use_dmTrue_use_xeTrue"
            "_w_kl0.5_w_match1.5_w_rot0.5_warmup_kimg1024_wd0.02",
        ),
        (
            "--algorithm=mixmatch --w_match=75",
            "cifar10.3@250-5000/MixMatch_archresnet_batch64_beta0.5_ema0.999_filters32_lr0.002"
            "_nclass10_repeat4_scales3_w_match75.0_wd0.02",
        ),
        (
            "--algorithm=pi_model --optimizer=sgd --labeled_in_pool",
            "cifar10.d.d.d.3@250-5000/PiModel_archresnet_batch64_consistency_weight10.0_ema0.999"
            "_filters32_lr0.03_nclass10_repeat4_scales3_smoothing0.1_warmup_pos0.4_wd0.0005"
            "_optimizersgd",
        ),
        (
            "--algorithm=supervised",
            "cifar10.d.d-1/FSBaseline_archresnet_batch64_dropout0.0_ema0.999_filters32_lr0.002"
            "_nclass10_repeat4_scales3_smoothing0.001_wd0.002",
        ),
    ],
)
def test_default_folders_are_the_original_s(line, expected):
    assert folder(line) == f"experiments/{expected}"


def test_different_experiments_get_different_folders():
    changes = ["", "--seed=1", "--noflip", "--cta_variant=paper", "--ath=0.801", "--ema=0.9"]
    changes += ["--strong=none", "--strong=randaugment", "--precision=bfloat16", "--whiten"]
    folders = {folder(f"--preset=quickstart --flip {change}") for change in changes}
    assert len(folders) == len(changes)
    assert max(len(part) for name in folders for part in name.split("/")) <= 255


@pytest.mark.parametrize("name", ["evaluate", "predict", "export", "summarize"])
def test_each_command_has_help_and_needs_its_input(name, command):
    assert command(name, "--help").out.startswith(f"Usage: remixmatch {name}")
    assert f"Usage: remixmatch {name}" in command(name, status=2).err


@pytest.mark.parametrize(
    "line",
    [
        "--preset=photos --labeled=x --unlabeled=y --neighbors=3",
        "--preset=photos --labeled=x --unlabeled=y --algorithm=fixmatch --neighbors=3",
        "--preset=photos_finetune --labeled=x --unlabeled=y",
        "--preset=quickstart",
        "--preset=fast_cpu",
        "--algorithm=supervised --rounds=2",
    ],
)
def test_the_flags_that_a_run_records_also_decide_its_baseline(line):
    config = config_of(line)
    recorded = config.values()
    reread = configure(recorded.pop("algorithm"), recorded)
    assert reread.labels_only().values() == config.labels_only().values()


@pytest.mark.parametrize("algorithm", ["simpro", "defixmatch"])
def test_a_dry_run_tells_of_the_refusal_that_a_real_one_would_meet(algorithm, command):
    flags = ["--preset=photos", "--labeled=x", f"--algorithm={algorithm}", "--dry_run"]
    assert f"would be refused. {algorithm} needs further views" in command("train", *flags).err
