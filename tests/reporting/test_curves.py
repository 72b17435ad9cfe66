import json

import numpy as np
import pytest
from PIL import Image

from remixmatch_tf.reporting.curves import draw, plot_curves
from remixmatch_tf.reporting.table import summarize
from remixmatch_tf.support.errors import UserError


def test_a_curve_is_the_mean_of_runs_that_reported_at_different_periods(write_run, tmp_path):
    history = write_run([10, 0, 50], "digits.1@40-1") / "stats/history.json"
    stored = json.loads(history.read_text())
    del stored["reports"][1]
    history.write_text(json.dumps(stored))
    write_run([20, 50, 70], "digits.2@40-1")

    (axes,) = draw(summarize(tmp_path), "kimg").axes
    np.testing.assert_allclose(axes.lines[0].get_xydata(), [[1, 15], [2, 40], [3, 60]])
    band = axes.collections[0].get_paths()[0].vertices
    assert band[:, 1].max() == pytest.approx(60 + 200**0.5)

    (axes,) = draw(summarize(tmp_path, error=True), "seconds").axes
    np.testing.assert_allclose(axes.lines[0].get_xydata(), [[3, 85], [6, 60], [9, 40]])


def test_many_methods_each_keep_one_look_in_every_panel(write_run, tmp_path):
    for k in range(1, 15):
        write_run(50 + k, "cifar.1@40-1", K=k)
        write_run(50 - k, "digits.1@40-1", K=k)
    looks = [
        [(line.get_color(), line.get_linestyle()) for line in axes.lines]
        for axes in draw(summarize(tmp_path), "kimg").axes
    ]
    assert len(set(looks[0])) == 14
    assert looks[0] == looks[1][::-1]  # each legend lists the best first


@pytest.mark.filterwarnings("error")
def test_the_plot_is_written_whatever_the_names(write_run, tmp_path):
    write_run([10, 90], "$猫^^$.1@40-1")
    plot_curves(summarize(tmp_path), tmp_path / "new" / "curves.PNG")
    with Image.open(tmp_path / "new" / "curves.PNG") as image:
        assert (image.format, image.size) == ("PNG", (1140, 456))


def test_bad_choices_are_named(write_run, tmp_path):
    table = summarize(write_run(90))
    with pytest.raises(UserError, match=r"--plot=.*\.png"):
        plot_curves(table, tmp_path / "curves")
    with pytest.raises(UserError, match="kimg or seconds"):
        plot_curves(table, tmp_path / "curves.png", x="epochs")
