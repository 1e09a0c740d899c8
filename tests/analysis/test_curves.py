import os
import subprocess
import sys

import numpy as np
import pytest
from analysis.synthetic import write_curves, write_run
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from PIL import Image

from rlexp.analysis.curves import GUIDE, draw_q, draw_returns, draw_run
from rlexp.analysis.figures.learning import pool
from rlexp.analysis.traces import Trace, bin_means, moving_average, read_columns, trace


def line(steps, values):
    return Trace(np.array(steps, float), np.array(values, float))


def test_moving_average_is_centred_and_narrows_at_the_ends():
    assert moving_average(np.array([0.0, 3, 0, 12, 0, 6]), 5).tolist() == [0, 1, 3, 4.2, 6, 6]


def test_bins_average_both_axes():
    steps, values = bin_means(line(range(6), [0, 2, 4, 6, 8, 100]), 3)
    assert (steps.tolist(), values.tolist()) == ([0.5, 2.5, 4.5], [1, 5, 54])


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("", []),
        ("step,x\n", []),
        ("step,x\n1,5\n2,1", [5]),  # the last line may have been going to say 17
        ("step,x\r\n1,5\r\n2,\r\n3,nan\r\n4,6\r\n", [5, 6]),
        ("step,y\n1,5\n", []),
    ],
)
def test_reading_keeps_whole_rows_and_finite_values(tmp_path, text, values):
    (tmp_path / "t.csv").write_bytes(text.encode())
    assert trace(read_columns(tmp_path / "t.csv"), "x").values.tolist() == values


def test_skipping_rows_keeps_the_first_and_last(tmp_path):
    (tmp_path / "t.csv").write_text("step\n" + "".join(f"{step:04}\n" for step in range(1, 1001)))
    assert read_columns(tmp_path / "t.csv", 4)["step"].tolist() == [1, 250, 500, 750, 1000]


def test_pooling_aligns_on_steps_and_never_extends_a_run():
    runs = [line([0, 10], [0, 10]), line([0, 20], [2, 22]), line([0, 5, 20, 30], [4, 9, 24, 34])]
    band = pool(runs)
    assert band.steps.tolist() == [0, 5, 10, 20]
    assert band.mean.tolist() == [2, 7, 12, 23]
    assert band.complete.tolist() == [True, True, True, False]
    assert band.margin == pytest.approx([4.968] * 3 + [np.nan], abs=1e-3, nan_ok=True)


def test_returns_figure_shows_raw_and_averaged():
    draw_returns("", line([1, 2, 3], [0, 9, 3]), 3, figure := Figure())
    raw, smooth = figure.axes[0].lines
    assert (raw.get_ydata().tolist(), smooth.get_ydata().tolist()) == ([0, 9, 3], [0, 4, 3])


def test_a_single_spike_survives_decimation():
    values = np.zeros(40_000)
    values[[12_345, 39_999]] = 77, -5
    raw = line(range(40_000), values)
    draw_q("", raw, raw, False, figure := Figure())
    envelope = figure.axes[0].collections[0].get_paths()[0].vertices
    assert (envelope[:, 1].min(), envelope[:, 1].max()) == (-5, 77)
    assert len(envelope) < 2000


@pytest.mark.parametrize("never_positive", [True, False])
def test_guides_appear_only_where_no_reward_is_positive(tmp_path, never_positive):
    info = {"rewards_never_positive": never_positive}
    folder = write_run(tmp_path / "run", config={"label": r"$\oops$"}, info=info)
    write_curves(folder, np.random.default_rng(0))
    draw_run(folder)
    pixels = np.asarray(Image.open(folder / "q_values.png").convert("RGB")) / 255
    assert (abs(pixels - to_rgb(GUIDE)).sum(axis=-1) < 0.1).any() == never_positive


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("rows", ["", "1,200,-900,200\n"])
def test_a_run_with_hardly_any_episodes_is_drawn(tmp_path, rows):
    folder = write_run(tmp_path / "run")
    (folder / "episodes.csv").write_text(f"episode,step,return,length\n{rows}")
    (folder / "q_values.csv").write_text("step,max_q,max_q_smoothed\n")
    draw_run(folder)
    assert [path.name for path in folder.glob("*.png")] == ["returns.png"]


def test_drawing_needs_no_display_and_no_heavy_import(tmp_path):
    folder = write_run(tmp_path / "run")
    code = """
import pathlib, sys
import rlexp.analysis
assert "numpy" not in sys.modules
from rlexp.analysis.curves import draw_run
draw_run(pathlib.Path(sys.argv[1]))
assert not {"pandas", "scipy", "matplotlib.pyplot"} & set(sys.modules)
import rlexp.analysis.report
assert not {"torch", "gymnasium"} & set(sys.modules)
"""
    environment = os.environ | {"MPLBACKEND": "QtAgg", "DISPLAY": ""}
    subprocess.run([sys.executable, "-c", code, folder], env=environment, check=True)
    assert (folder / "returns.png").exists()
