"""The tables that people read, and their forms for the terminal and for LaTeX."""

import unicodedata
from typing import NamedTuple

from rlexp.analysis.comparisons import Comparison
from rlexp.analysis.groups import EnvStudy, Group, describe
from rlexp.analysis.reading import RunResults
from rlexp.analysis.sentences import METRIC_NAMES
from rlexp.analysis.summaries import Reference, Summaries
from rlexp.analysis.text import NOTHING, number, p_value, with_interval

_LATEX_ESCAPES = str.maketrans(
    {
        **{character: f"\\{character}" for character in "&%$#_{}"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
    }
)
_TEXT_COLUMNS = (
    "env", "setting", "method", "baseline", "metric", "source", "verdict", "run", "status", "why",
)  # fmt: skip


class Column(NamedTuple):
    heading: str
    cells: list[str]

    @property
    def is_numeric(self) -> bool:
        return self.heading not in _TEXT_COLUMNS


class Table:
    """Rows of text. Columns with nothing in them are dropped."""

    def __init__(self, rows: list[dict[str, str]]) -> None:
        columns = [Column(h, [row[h] or NOTHING for row in rows]) for h in next(iter(rows), {})]
        self.columns = [column for column in columns if set(column.cells) != {NOTHING}]
        self.rows = list(zip(*(column.cells for column in self.columns), strict=True))

    def as_text(self) -> str:
        padded = []
        for column in self.columns:
            width = max(map(_width, [column.heading, *column.cells]))
            cells = [column.heading, "-" * width, *column.cells]
            gaps = [" " * (width - _width(cell)) for cell in cells]
            halves = (gaps, cells) if column.is_numeric else (cells, gaps)
            padded.append(["".join(parts) for parts in zip(*halves, strict=True)])
        return "\n".join("  ".join(row).rstrip() for row in zip(*padded, strict=True))

    def as_latex(self) -> str:
        def line(cells: list[str]) -> str:
            text = " & ".join(cells) + r" \\"
            # A leading [ or * would be an argument of the line before.
            return "{}" + text if text.startswith(("[", "*")) else text

        def escape(cell: str, column: Column) -> str:
            cell = cell.translate(_LATEX_ESCAPES)
            return cell.replace("-", "$-$") if column.is_numeric else cell

        alignment = "".join("r" if column.is_numeric else "l" for column in self.columns)
        lines = [
            r"% Needs \usepackage{booktabs}. Brackets hold 95% intervals.",
            rf"\begin{{tabular}}{{{alignment}}}",
            r"\toprule",
            line([column.heading.translate(_LATEX_ESCAPES) for column in self.columns]),
            r"\midrule",
            *(line(list(map(escape, row, self.columns))) for row in self.rows),
            r"\bottomrule",
            r"\end{tabular}",
        ]
        return "\n".join(lines) + "\n"


def _width(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text)


def summary_table(studies: list[EnvStudy], summaries: Summaries) -> Table:
    return Table(
        [
            {
                "env": study.name,
                "setting": describe(group.setting),
                "method": group.method,
                "seeds": _seeds(group),
                "mean return": with_interval(summaries[group][study.return_metric].mean),
                "IQM return": with_interval(summaries[group][study.return_metric].iqm),
                "mean bias": with_interval(summaries[group]["bias"].mean),
                "share of Q > 0": with_interval(summaries[group]["q_above_zero_share"].mean),
            }
            for study in studies
            for group in study.groups
        ]
    )


def _seeds(group: Group) -> str:
    finished = len(group.finished)
    return f"{finished} of {len(group.runs)}" if group.unfinished else str(finished)


def comparison_table(comparisons: list[Comparison]) -> Table:
    return Table(
        [
            {
                "env": c.env,
                "metric": METRIC_NAMES[c.metric],
                "method": c.method,
                "baseline": c.baseline,
                "setting": c.setting,
                "difference": with_interval(c.difference),
                "corrected p": p_value(c.p_holm),
                "P(improvement)": number(c.improvement, scale=1),
                "verdict": c.verdict,
            }
            for c in comparisons
        ]
    )


def reference_table(references: list[Reference]) -> Table:
    return Table(
        [
            {
                "env": r.group.env,
                "method": r.group.name,
                "source": r.source,
                "their return": f"{r.value:g}",
                "our IQM": with_interval(r.ours.iqm),
                "our median": number(r.ours.median),
                "seeds": str(r.ours.seeds),
                "their steps": f"{int(r.steps):,}" if r.steps else "",
                "our steps": f"{r.our_steps:,}",
                "verdict": r.verdict,
            }
            for r in references
        ]
    )


def left_out_table(runs: list[RunResults]) -> Table:
    return Table(
        [
            {"run": run.name, "status": run.status, "steps": f"{run.steps:,}", "why": run.problem}
            for run in runs
        ]
    )
