"""`rlexp report`: from run folders to one page, its figures and its tables."""

import base64
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import jinja2

from rlexp.analysis import exports, tables
from rlexp.analysis.across_envs import across_envs
from rlexp.analysis.answer import answer, next_step
from rlexp.analysis.cautions import cautions
from rlexp.analysis.figures.across import across_charts
from rlexp.analysis.figures.estimators import estimator_chart
from rlexp.analysis.figures.forests import difference_charts, iqm_charts
from rlexp.analysis.figures.layout import Canvas, Chart
from rlexp.analysis.figures.learning import learning_charts
from rlexp.analysis.figures.searches import search_charts
from rlexp.analysis.figures.sweeps import sweep_charts
from rlexp.analysis.files import fresh
from rlexp.analysis.findings import Findings
from rlexp.analysis.groups import shown_keys
from rlexp.analysis.more_seeds import seeds_needed
from rlexp.analysis.names import Names
from rlexp.analysis.reading import LAST_EPISODES
from rlexp.analysis.searches import trial_rows, tuned_methods, winners_table
from rlexp.analysis.statistics import FEWEST_SEEDS
from rlexp.analysis.style import house_style, lacking_glyphs, save_png
from rlexp.analysis.summaries import match_references, summarise
from rlexp.analysis.table import Bold
from rlexp.analysis.text import listing, plural, printable
from rlexp.errors import UserError

PIXELS_PER_EM = 18.75  # 150 dots an inch at the default font size
TERMINAL_ROWS = 24  # of each list; the page has them all

Folder = str | os.PathLike[str]


@dataclass(frozen=True, repr=False)
class Report:
    """A notebook shows it as the page, and a terminal as text."""

    page: Path
    text: str
    answer: str
    html: str  # the page's content alone

    def __repr__(self) -> str:
        return f"{self.text}\nReport: {self.page}"

    def _repr_html_(self) -> str:
        return self.html


class Picture(NamedTuple):
    title: str
    caption: str
    base64: str
    ems: float  # its width


def write_report(
    folders: Sequence[Folder],
    out: Folder | None = None,
    baseline: str | None = None,
    columns: Sequence[str] = (),
    **settings: Any,
) -> Report:
    """Reports on all runs below `folders`. `settings` are further `report.*` keys."""
    analysis = Analysis(list(map(Path, folders)), baseline=baseline, columns=columns, **settings)
    out = Path(out or Path(folders[0], "report"))
    try:
        out.mkdir(parents=True, exist_ok=True)
        analysis.write_tables(out)
        font_size = analysis.settings.font_size
        with house_style(font_size):
            pictures = {chart.name: _save(chart, out, font_size) for chart in analysis.charts()}
        fresh(out / "index.html").write_text(analysis.as_html(pictures), encoding="utf-8")
    except OSError as error:
        raise UserError(f"Can't write to {out}: {error.strerror}. Choose with --out.") from None
    return Report(
        out / "index.html",
        analysis.as_text(),
        " ".join(analysis.answer),
        analysis.as_html(pictures, inline=True),
    )


class Analysis(Findings):
    """The findings, as people read them."""

    def __init__(self, folders: list[Path], **asked: Any) -> None:
        given = {key: value for key, value in asked.items() if value not in (None, (), [], {})}
        super().__init__(folders, given)
        titles = self.plan.names or [folder.resolve().name for folder in folders]
        self.title = printable(", ".join(list(dict.fromkeys(titles))[:3]))
        self.names, tested = Names(self.settings.names), self.settings.metrics
        self.keys = shown_keys(self.studies, self.plan.varied)
        self.troubled = [run for run in self.runs if run.status != "finished" or not run.updated]
        self.summaries = summarise(self.studies, tested)
        self.references = match_references(self.settings.references, self.summaries)
        self.across = list(across_envs(self.studies, tested))
        self.needed = seeds_needed(self.comparisons)
        self.answer = answer(self.studies, self.comparisons, self.across, self.names)
        self.next_step = next_step(self.needed, len(self.comparisons), self.names)
        self.tuned = tuned_methods(self.plan.searches)
        self.winners_table = winners_table(self.tuned, self.names)
        if not self.runs:
            self.answer = ["The search hasn't ended, so no winner has run on fresh seeds yet."]
        elif len(self.tuned) == 1 and not (self.tuned[0].winner.number or self.comparisons):
            self.answer[-1] = "No trial beat the preset, so there is nothing to compare it with."
        of_searches = (caution for tuned in self.tuned for caution in tuned.cautions(self.runs))
        self.cautions = list(dict.fromkeys([*cautions(self), *of_searches]))
        drawn = (self.names(f"{group.env}, {group.name}") for group in self.summaries)
        if lacking := lacking_glyphs("".join(drawn)):
            self.cautions.append(
                f"The figures' fonts lack {lacking[:20]}, which is drawn as boxes. For Chinese, "
                "install Noto Sans CJK and delete Matplotlib's font cache; or rename with --name."
            )
        self.summary_table = tables.summary_table(
            self.studies, self.summaries, self.keys, tested, self.names
        )

    def charts(self) -> Iterator[Chart]:
        canvas = Canvas(self.names, self.settings.font_size, self.settings.width)
        yield from learning_charts(canvas, self.studies, self.columns)
        yield from across_charts(canvas, self.across)
        yield from difference_charts(canvas, self.comparisons)
        yield from sweep_charts(canvas, self.studies, self.settings.metrics)
        yield from iqm_charts(canvas, self.studies, self.summaries, self.settings.metrics)
        yield from search_charts(canvas, self.tuned)
        if self.settings.estimator_figure:
            yield estimator_chart(canvas)

    def write_tables(self, out: Path) -> None:
        compared = tables.comparison_table(self.comparisons, {}, self.names)
        for stem, table in {"summary": self.summary_table, "comparisons": compared}.items():
            fresh(out / f"{stem}.tex").write_text(table.as_latex(), encoding="utf-8")
        for name, rows in self.rows().items():
            exports.write_csv(out / f"{name}.csv", rows)

    def rows(self) -> dict[str, Iterator[exports.Row]]:
        """Of each CSV file."""
        files = {
            "summary": exports.summary_rows(self.summaries, self.keys),
            "comparisons": exports.comparison_rows(self.comparisons, self.needed),
            "runs": exports.run_rows(self.runs, self.summaries, self.keys),
        }
        if self.references:
            files["references"] = exports.reference_rows(self.references)
        if self.across:
            files["across_envs"] = exports.across_rows(self.across)
        if self.tuned:
            files["trials"] = trial_rows(self.tuned)
        return files

    def as_html(self, pictures: dict[str, Picture], inline: bool = False) -> str:
        return _template().render(
            analysis=self,
            inline=inline,
            pictures=dict(pictures),
            tables=tables,
            plural=plural,
            listing=listing,
            fewest_seeds=FEWEST_SEEDS,
            last_episodes=LAST_EPISODES,
        )

    def as_text(self) -> str:
        """The answer comes last, where a terminal leaves it in sight."""
        lists = (self.comparisons, self.troubled)
        more = sum(max(0, len(rows) - TERMINAL_ROWS) for rows in lists)
        outcomes = (f"{t.outcome(self.names)}\n  {t.command}".rstrip() for t in self.tuned)
        blocks = [
            self.winners_table.as_text(),
            "\n".join(outcomes),
            self.summary_table.as_text(),
            tables.reference_table(self.references, self.names).as_text(),
            tables.comparison_table(lists[0][:TERMINAL_ROWS], self.needed, self.names).as_text(),
            tables.across_table(self.across, self.names).as_text(),
            tables.troubled_table(lists[1][:TERMINAL_ROWS]).as_text(),
            f"The page has {plural(more, 'more line')}." if more else "",
            "\n".join(f"Warning: {caution}" for caution in self.cautions),
            "\n".join(self.answer),
            "\n".join(filter(None, self.next_step or ())),
        ]
        return "\n\n".join(filter(None, blocks))


@cache
def _template() -> jinja2.Template:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.tests["bold"] = lambda cell: isinstance(cell, Bold)
    return templates.get_template("report.html")


def _save(chart: Chart, out: Path, font_size: float) -> Picture:
    name, figure = re.sub(r"[^\w.-]", "_", chart.name), chart.figure
    if layout := figure.get_layout_engine():  # once, or each file would be drawn twice
        layout.execute(figure)
        figure.set_layout_engine(None)
    save_png(figure, out / f"{name}.png", round(PIXELS_PER_EM * 72 / font_size))
    figure.savefig(fresh(out / f"{name}.pdf"), metadata={"CreationDate": None})
    encoded = base64.b64encode((out / f"{name}.png").read_bytes()).decode()
    return Picture(chart.title, chart.caption, encoded, figure.get_figwidth() * 72 / font_size)
