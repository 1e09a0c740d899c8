"""The files that a report leaves."""

import csv
import re

import numpy as np
import pytest
from analysis.synthetic import NOISE, Sweep, write_curves, write_episodes, write_run, write_sweep
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.text import Text

from rlexp.analysis.report import Analysis, write_report
from rlexp.analysis.style import house_style
from rlexp.errors import UserError

pytestmark = pytest.mark.filterwarnings("error")
FORMULA, MATHS = "=<b>1_0%</b>\x1b[2J", r"_$\oops$ & {x}"


def read_rows(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    folder, rng, runs = tmp_path_factory.mktemp("扫描 sweep"), np.random.default_rng(0), []
    for label, slope in ((FORMULA, 1), (MATHS, 0)):
        for actions in (11, 25):
            for seed in range(5):
                config = {"label": label, "env.n_actions": actions}
                bias = slope * actions + rng.normal()
                runs.append(write_run(folder / str(len(runs)), "dqn", seed, -seed, bias, config))
                write_curves(runs[-1], rng, bias=bias, steps=1000 + 200 * seed)
    reference = {"algo": "dqn", "env": "pendulum", "value": -2, "steps": 9, "source": "published"}
    wishes = {"columns": ["loss"], "estimator_figure": True, "references": [reference]}
    write_sweep(folder, runs, name="<i>study</i>", **wishes)
    return folder


@pytest.fixture(scope="module")
def report(sweep):
    return write_report([sweep], columns=["epsilon"])


def test_each_figure_is_a_png_and_a_pdf_and_inside_the_page(sweep, report):
    curves = ["train_return", "eval_return", "max_q", "bias", "train_loss", "train_epsilon"]
    expected = {"against_env.n_actions", "differences", "iqm", "estimators"}
    expected |= {f"curve_{curve}" for curve in curves}
    assert report.page == sweep / "report" / "index.html"
    for suffix in ("png", "pdf"):
        assert {path.stem for path in report.page.parent.glob(f"*.{suffix}")} == expected
    page = report.page.read_text(encoding="utf-8")
    assert re.findall(r'(?:src|href)="(\w+)', page) == ["data"] * (len(expected) + 1)


def test_the_csv_files_hold_the_numbers(report):
    summary = read_rows(report.page.with_name("summary.csv"))[0]
    assert (summary["env.n_actions"], summary["metric"]) == ("11", "eval_return")
    assert (float(summary["mean"]), float(summary["mean_low"])) == pytest.approx((-2, -3.963243))
    trend = read_rows(report.page.with_name("comparisons.csv"))[-1]
    assert (trend["kind"], trend["metric"], trend["verdict"]) == ("interaction", "bias", "grows")
    assert float(trend["difference_low"]) < -14 < float(trend["difference_high"])
    assert "grows with env.n_actions" in trend["sentence"]
    assert read_rows(report.page.with_name("references.csv"))[0]["verdict"] == "within 5%"
    assert len(read_rows(report.page.with_name("runs.csv"))) == 20


def test_names_stay_text(report):
    page = report.page.read_text(encoding="utf-8")
    assert "=&lt;b&gt;1_0%" in page and "<b>" not in page and "<i>" not in page
    latex = report.page.with_name("summary.tex").read_text(encoding="utf-8")
    assert r"=\textless{}b\textgreater{}1\_0\%" in latex
    assert r"\_\$\textbackslash{}oops\$ \& \{x\}" in latex
    for table in report.page.parent.glob("*.csv"):
        assert read_rows(table)[0]["method"].startswith(("'=<b>", MATHS))
    assert MATHS in report.text and "\x1b" not in report.text


def test_a_legend_shows_names_as_they_are(sweep):
    with house_style():
        [legend] = next(Analysis([sweep]).charts()).figure.legends
    assert legend.get_texts()[1].get_text().strip() == MATHS
    assert not legend.get_texts()[1].get_parse_math()


def test_twenty_groups_stay_readable(tmp_path):
    for index in range(20):
        label = f"a method with a name that goes on for rather too long, number {index:02}"
        folder = write_run(tmp_path / str(index), config={"label": label})
        (folder / "eval.csv").write_text(f"step,bias\n1,{index}\n2,0\n")
    with house_style():
        charts = list(Analysis([tmp_path]).charts())
        for chart in charts:
            figure = chart.figure
            FigureCanvasAgg(figure).draw()
            shown = [text for text in figure.findobj(Text) if text.get_visible()]
            names = [text for text in shown if "a method" in text.get_text()]
            assert len({text.get_text()[-2:] for text in names}) == 20
            boxes = [text.get_window_extent() for text in names]
            assert all(box.count_overlaps(boxes) == 1 for box in boxes)
            assert all(figure.bbox.contains(*corner) for box in boxes for corner in box.corners())
    for axes in charts[0].figure.axes:
        colours = [line.get_color() for line in axes.lines]
        assert len(set(colours)) == len(colours) <= 6


@pytest.mark.parametrize("status", ["interrupted", "finished"])
def test_a_single_run_has_a_report(tmp_path, status):
    folder = write_run(tmp_path / "run", info={"status": status})
    (folder / "episodes.csv").write_text("episode,step,return\n1,5,1\n2,9,1\n3,1")
    report = write_report([folder], out=tmp_path / "elsewhere")
    assert (tmp_path / "elsewhere" / "curve_train_return.png").exists()
    assert ("interrupted" in report.text) == (status == "interrupted")


def test_nothing_but_a_damaged_run_has_a_report(tmp_path):
    (write_run(tmp_path / "run") / "config.yaml").write_text("[")
    assert "Can't read config.yaml" in write_report([tmp_path]).text


def test_bad_requests_are_refused(sweep, tmp_path):
    with pytest.raises(UserError, match="Did you mean loss"):
        write_report([sweep], columns=["los"])
    for settings, message in [
        ({"metrics": ["acu"]}, "Did you mean auc"),
        ({"margin": "-1"}, "should be above 0"),
        ({"margin": {"bais": 1}}, "Did you mean bias"),
        ({"width": "wide"}, "report.width=wide won't do"),
        ({"metric": "auc"}, "Did you mean report.metrics"),
    ]:
        with pytest.raises(UserError, match=message):
            write_report([sweep], **settings)
    (tmp_path / "file").touch()
    with pytest.raises(UserError, match="Can't write to"):
        write_report([sweep], out=tmp_path / "file")


def test_a_large_search_is_averaged_and_cut_to_its_best(tmp_path):
    for lr, width in np.ndindex(10, 10):
        config = {"algo.lr": lr, "network.hidden": [width]}
        write_run(tmp_path / f"{lr}_{width}", score=100 * lr + width, bias=None, config=config)
    analysis = Analysis([tmp_path], metrics=["return"])
    _, against, iqm = (chart.figure for chart in analysis.charts())
    [axes] = against.axes
    assert axes.lines[-1].get_ydata().tolist() == [100 * lr + 4.5 for lr in range(10)]
    names = [text.get_text() for text in iqm.axes[0].get_yticklabels()]
    assert (len(names), names[0]) == (60, "DQN, algo.lr=9, network.hidden=[9]")
    assert "The page has 75 more lines." in analysis.as_text()


@pytest.mark.posix("symbolic links, which Windows keeps for administrators")
def test_links_in_a_report_folder_are_not_written_through(tmp_path):
    out, precious = write_run(tmp_path / "run") / "report", tmp_path / "precious"
    out.mkdir()
    precious.write_text("mine")
    for name in ("index.html", "summary.csv", "summary.tex", "iqm.png", "iqm.pdf"):
        (out / name).symlink_to(precious)
    write_report([out.parent])
    assert precious.read_bytes() == b"mine"


def test_the_page_gives_the_answer_then_the_curves_then_the_evidence(report):
    page = report.page.read_text(encoding="utf-8")
    marks = ['class="answer"', 'alt="Training return"', "The evidence", "More figures"]
    assert sorted(marks, key=page.index) == marks


@pytest.mark.parametrize(("width", "font_size"), [(3.25, 7), (6.75, 10)])
def test_figures_fit_a_papers_column(sweep, width, font_size):
    analysis = Analysis([sweep], width=width, font_size=font_size, names={"env.n_actions": "m"})
    with house_style(font_size):
        charts = {chart.name: chart.figure for chart in analysis.charts()}
        for figure in (charts[name] for name in ("curve_bias", "differences")):
            FigureCanvasAgg(figure).draw()
            assert figure.get_figwidth() == pytest.approx(width)
            assert figure.get_tightbbox().width <= width
            assert figure.axes[0].xaxis.label.get_fontsize() == font_size
    assert charts["curve_bias"].axes[0].get_title("left") == "Pendulum, m=11"


def test_a_column_has_one_precision_and_its_best_is_bold(tmp_path):
    sweep = Sweep(tmp_path)
    sweep.add("dqn", NOISE + 7, NOISE + 3)
    sweep.add("double_dqn", NOISE / 100 + 1234, NOISE - 30)
    sweep.add("dueling_dqn", NOISE + 0.5, NOISE + 9)
    rows = [line.split("&") for line in sweep.analyse().summary_table.as_latex().splitlines()[5:8]]
    assert [[cell.strip(" \\") for cell in (r[1], r[3], r[5])] for r in rows] == [
        ["DQN", "7.00 [5.04, 8.96]", r"textbf{\boldmath 3.0 [1.0, 5.0]}"],
        [
            "Double DQN",
            r"textbf{\boldmath 1234.00 [1233.98, 1234.02]}",
            "$-$30.0 [$-$32.0, $-$28.0]",
        ],
        ["Dueling DQN", "0.50 [$-$1.46, 2.46]", "9.0 [7.0, 11.0]"],
    ]


def test_an_unfinished_run_is_drawn_beside_the_finished_ones(tmp_path):
    sweep = Sweep(tmp_path)
    sweep.add("dqn", [0, 0])
    sweep.add("dqn", [0], first_seed=2, info={"status": "interrupted"})
    for folder, returns in zip(sweep.runs, ([1] * 20, [3] * 20, [9] * 4), strict=True):
        write_episodes(folder, returns)
    [axes] = next(sweep.analyse().charts()).figure.axes
    assert [line.get_ydata().tolist() for line in axes.lines] == [[9] * 4, [2] * 20]


def test_a_character_that_no_font_has_gets_one_note(tmp_path):
    write_run(tmp_path / "run", config={"label": "γ \U00013000"})
    assert write_report([tmp_path]).text.count("fonts lack \U00013000,") == 1
