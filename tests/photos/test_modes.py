import numpy as np
import pytest
from tiny import final_state

import remixmatch_tf as rm
from remixmatch_tf.backbones.backbone import Backbone

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("mode", ["frozen", "finetune"])
def test_only_fine_tuning_moves_the_backbone(flags, backbone, photos, tmp_path, mode):
    own = [f"--backbone_mode={mode}", f"--test={photos / 'test'}", "--nocompare"]
    result = rm.train(**rm.read_flags(*flags, *own), run_dir=tmp_path / "run", quiet=True)
    rm.export(result.run_dir, tmp_path / "again")
    assert result.accuracy == rm.evaluate(tmp_path / "again", photos / "test").accuracy == 100
    pairs = zip(result.model.layers[0].weights, Backbone(str(backbone), 8).weights, strict=True)
    moved = max(np.abs(after.numpy() - before.numpy()).max() for after, before in pairs)
    # Adam moves a weight by about its rate, 0.05 × 0.002, in each of the 40 updates.
    assert 0 < moved < 0.01 if mode == "finetune" else moved == 0


@pytest.mark.parametrize("algorithm", ["comatch", "simmatch", "dash"])
def test_later_methods_train_on_cached_views(flags, photos, tmp_path, algorithm):
    own = [f"--algorithm={algorithm}", f"--test={photos / 'test'}", "--cached_views=2"]
    result = rm.train(**rm.read_flags(*flags, *own, "--nocompare"), run_dir=tmp_path, quiet=True)
    assert result.accuracy == 100


@pytest.mark.parametrize(
    ("algorithm", "mode"), [("crmatch", "cached"), ("crmatch", "frozen"), ("defixmatch", "cached")]
)
def test_a_method_that_needs_more_of_the_backbone_says_so(flags, tmp_path, algorithm, mode):
    own = [f"--algorithm={algorithm}", f"--backbone_mode={mode}"]
    with pytest.raises(rm.UserError, match=r"Give --backbone_mode=.*finetune"):
        rm.train(**rm.read_flags(*flags, *own), run_dir=tmp_path, quiet=True)


@pytest.mark.parametrize("algorithm", ["remixmatch", "mixmatch", "mean_teacher", "vat"])
def test_other_algorithms_train_on_cached_views(flags, photos, tmp_path, algorithm):
    own = [f"--algorithm={algorithm}", f"--test={photos / 'test'}", "--nocompare"]
    own += ["--strong=randaugment"] * (algorithm == "remixmatch")
    result = rm.train(**rm.read_flags(*flags, *own), run_dir=tmp_path, quiet=True)
    assert result.accuracy == 100
    assert len(final_state(tmp_path)["weights"]) == (16 + 1) * 3
