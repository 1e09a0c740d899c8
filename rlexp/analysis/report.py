"""`rlexp report`: from run folders to one page, its figures and its tables."""

import base64
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import jinja2

from rlexp.analysis import exports, tables
from rlexp.analysis.cautions import cautions
from rlexp.analysis.comparisons import Comparison, compare
from rlexp.analysis.figures.estimators import estimator_chart
from rlexp.analysis.figures.forests import difference_charts, iqm_charts
from rlexp.analysis.figures.layout import Chart
from rlexp.analysis.figures.learning import learning_charts
from rlexp.analysis.figures.sweeps import sweep_charts
from rlexp.analysis.files import fresh
from rlexp.analysis.groups import organise
from rlexp.analysis.reading import LAST_EPISODES, RunResults, load
from rlexp.analysis.sentences import sentence
from rlexp.analysis.statistics import FEWEST_SEEDS
from rlexp.analysis.style import house_style, save_png
from rlexp.analysis.summaries import match_references, summarise
from rlexp.analysis.text import plural, printable
from rlexp.errors import UserError, suggest

DPI = 150
TERMINAL_ROWS = 20  # of each list; the page has them all


@dataclass(frozen=True)
class Report:
    page: Path
    text: str


class Picture(NamedTuple):
    title: str
    caption: str
    base64: str
    inches: float


def write_report(
    folders: list[Path],
    out: Path | None = None,
    baseline: str | None = None,
    columns: Sequence[str] = (),
) -> Report:
    """Reports on all runs below `folders`. `columns` are further train.csv columns to plot."""
    analysis = Analysis(folders, baseline, columns)
    out = out or folders[0] / "report"
    try:
        out.mkdir(parents=True, exist_ok=True)
        analysis.write_tables(out)
        with house_style():
            pictures = [_save(chart, out) for chart in analysis.charts()]
        fresh(out / "index.html").write_text(analysis.as_html(pictures), encoding="utf-8")
    except OSError as error:
        raise UserError(f"Can't write to {out}: {error.strerror}. Choose with --out.") from None
    return Report(out / "index.html", analysis.as_text())


class Analysis:
    def __init__(self, folders: list[Path], baseline: str | None, columns: Sequence[str]) -> None:
        self.runs, self.plan = load(folders, columns)
        _check_columns(columns, self.runs)
        self.columns = [*self.plan.columns, *columns]
        names = self.plan.names or [folder.resolve().name for folder in folders]
        self.title = printable(", ".join(list(dict.fromkeys(names))[:3]))
        self.studies = organise(self.runs, self.plan, baseline)
        self.left_out = [run for run in self.runs if run.status != "finished"]
        self.summaries = summarise(self.studies)
        self.references = match_references(self.plan.references, self.summaries)
        self.comparisons = compare(self.studies)
        self.family_size = sum(comparison.is_tested for comparison in self.comparisons)
        self.sentences = [sentence(c, self.family_size) for c in self.comparisons]
        self.cautions = cautions(self.runs, self.studies)
        self.summary_table = tables.summary_table(self.studies, self.summaries)

    def findings(self) -> dict[str, list[tuple[Comparison, str]]]:
        """The sentences under their headings, the headline question first."""
        sections: dict[str, list[tuple[Comparison, str]]] = {"Trends": [], "Bias": [], "Return": []}
        for c, text in zip(self.comparisons, self.sentences, strict=True):
            heading = "Trends" if c.trend else "Bias" if c.metric == "bias" else "Return"
            sections[heading].append((c, text))
        return {
            heading: sorted(found, key=lambda finding: not finding[0].is_conclusive)
            for heading, found in sections.items()
            if found
        }

    def charts(self) -> Iterator[Chart]:
        yield from sweep_charts(self.studies)
        yield from difference_charts(self.comparisons)
        yield from iqm_charts(self.studies, self.summaries)
        yield from learning_charts(self.studies, self.columns)
        if self.plan.estimator_figure:
            yield estimator_chart()

    def write_tables(self, out: Path) -> None:
        fresh(out / "summary.tex").write_text(self.summary_table.as_latex(), encoding="utf-8")
        files = {
            "summary.csv": exports.summary_rows(self.summaries),
            "comparisons.csv": exports.comparison_rows(self.comparisons, self.sentences),
            "runs.csv": exports.run_rows(self.runs, self.summaries),
        }
        if self.references:
            files["references.csv"] = exports.reference_rows(self.references)
        for name, rows in files.items():
            exports.write_csv(out / name, rows)

    def as_html(self, pictures: list[Picture]) -> str:
        templates = jinja2.Environment(
            loader=jinja2.FileSystemLoader(Path(__file__).parent),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        return templates.get_template("report.html").render(
            analysis=self,
            pictures=pictures,
            tables=tables,
            plural=plural,
            fewest_seeds=FEWEST_SEEDS,
            last_episodes=LAST_EPISODES,
        )

    def as_text(self) -> str:
        findings = self.findings()
        lengths = [*map(len, findings.values()), len(self.left_out)]
        more = sum(max(0, length - TERMINAL_ROWS) for length in lengths)
        blocks = [
            self.summary_table.as_text(),
            tables.reference_table(self.references).as_text(),
            *(
                "\n".join([heading, *(f"- {text}" for _, text in found[:TERMINAL_ROWS])])
                for heading, found in findings.items()
            ),
            "\n".join(f"Warning: {caution}" for caution in self.cautions),
            tables.left_out_table(self.left_out[:TERMINAL_ROWS]).as_text(),
            f"The page has {plural(more, 'more line')}." if more else "",
        ]
        return "\n\n".join(filter(None, blocks))


def _check_columns(columns: Sequence[str], runs: list[RunResults]) -> None:
    known = {column for run in runs for column in run.train_columns}
    for column in columns:
        if column not in known:
            hint = suggest(column, known) if known else "These runs recorded none."
            raise UserError(f"No run's train.csv has a column {column}. {hint}")


def _save(chart: Chart, out: Path) -> Picture:
    name = re.sub(r"[^\w.-]", "_", chart.name)
    save_png(chart.figure, out / f"{name}.png", DPI)
    chart.figure.savefig(fresh(out / f"{name}.pdf"), metadata={"CreationDate": None})
    encoded = base64.b64encode((out / f"{name}.png").read_bytes()).decode()
    return Picture(chart.title, chart.caption, encoded, chart.figure.get_figwidth())
