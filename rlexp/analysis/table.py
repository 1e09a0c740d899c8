"""Rows of text, and their forms for the terminal and for LaTeX."""

from collections.abc import Collection, Sequence

from tabulate import DataRow, Line, TableFormat, tabulate

from rlexp.analysis.text import NOTHING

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
# tabulate's own booktabs format would escape the bold too.
_ROW = DataRow("", "&", r"\\")
_RULES = [Line(rule, "", "", "") for rule in (r"\toprule", r"\midrule", r"\bottomrule")]
_BOOKTABS = TableFormat(_RULES[0], _RULES[1], None, _RULES[2], _ROW, _ROW, 1, None)


class Bold(str):
    """A cell that stands out, where the form allows."""


class Table:
    """Columns with nothing in them are dropped. Those not named in `text` hold numbers."""

    def __init__(self, rows: Sequence[dict[str, str]], text: Collection[str]) -> None:
        headings = dict.fromkeys(heading for row in rows for heading in row)
        self.headings = [h for h in headings if any(row.get(h, "").strip(NOTHING) for row in rows)]
        self.rows = [[row.get(heading) or NOTHING for heading in self.headings] for row in rows]
        self.is_numeric = [heading not in text for heading in self.headings]

    def as_text(self) -> str:
        return self._tabulate(self.rows, self.headings, "simple") if self.rows else ""

    def as_latex(self) -> str:
        def written(cell: str, is_numeric: bool = False) -> str:
            text = cell.translate(_LATEX_ESCAPES)
            text = text.replace("-", "$-$") if is_numeric else text
            if isinstance(cell, Bold):
                return rf"\textbf{{\boldmath {text}}}"
            # A leading [ or * would be an argument of the line before.
            return "{}" + text if text.startswith(("[", "*")) else text

        rows = [list(map(written, row, self.is_numeric)) for row in self.rows]
        alignment = "".join("r" if is_numeric else "l" for is_numeric in self.is_numeric)
        lines = [
            r"% Needs \usepackage{booktabs}. Brackets hold 95% intervals.",
            rf"\begin{{tabular}}{{{alignment or 'l'}}}",
            self._tabulate(rows, list(map(written, self.headings)), _BOOKTABS) if rows else "",
            r"\end{tabular}",
        ]
        return "\n".join(lines) + "\n"

    def _tabulate(self, rows: list[list[str]], headings: list[str], form: str | TableFormat) -> str:
        alignment = ["right" if is_numeric else "left" for is_numeric in self.is_numeric]
        return tabulate(rows, headings, form, disable_numparse=True, colalign=alignment)
