"""How every figure looks."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, fontManager, get_font
from matplotlib.ticker import EngFormatter, Formatter, FuncFormatter

from rlexp.analysis.files import fresh

# Okabe and Ito's colour-blind-safe set, less its faint yellow; then three of Tol's.
COLOURS: tuple[str, ...] = (
    "#000000",
    "#0072B2",
    "#D55E00",
    "#009E73",
    "#CC79A7",
    "#E69F00",
    "#56B4E9",
)
COLOURS += ("#882255", "#999933", "#332288")
MARKERS = "osD^vPX<>h"
GREY = "#777777"

_CJK_FONTS = {"Noto Sans CJK SC", "Noto Sans CJK JP", "PingFang SC", "Microsoft YaHei"}
_SETTINGS: dict[Any, Any] = {
    "text.parse_math": False,  # a $ in a name is a $
    "text.usetex": False,
    "text.hinting": "no_hinting",  # twice as fast to set
    "font.family": ["DejaVu Sans", *sorted(_CJK_FONTS & {f.name for f in fontManager.ttflist})],
    "figure.autolayout": False,  # a run's own figures have fixed margins, which is twice as fast
    "figure.constrained_layout.use": False,
    "savefig.bbox": "standard",
    "axes.titlesize": "medium",
    "figure.labelsize": "medium",
    "legend.columnspacing": 1.2,
    "legend.handletextpad": 0.3,
    "axes.titlelocation": "left",
    "axes.titley": 1.0,  # spares a search for a free place
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#E8E8E8",
    "xtick.bottom": False,
    "ytick.left": False,
    "xtick.major.size": 0,
    "ytick.major.size": 0,
    "legend.frameon": False,
    "lines.linewidth": 1.5,
    "lines.markersize": 4.5,
    "pdf.fonttype": 42,  # journals refuse Type 3 fonts
}


@contextmanager
def house_style(font_size: float = 9) -> Iterator[None]:
    with matplotlib.rc_context(_SETTINGS | {"font.size": font_size}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the report says it once instead
        yield


def lacking_glyphs(text: str) -> str:
    """The characters that no font of the figures has."""
    paths = [findfont(FontProperties(family=[family])) for family in _SETTINGS["font.family"]]
    known = {code for path in paths for code in get_font(path).get_charmap()}
    return "".join(dict.fromkeys(character for character in text if ord(character) not in known))


def count_formatter() -> EngFormatter:
    """Writes 40000 as 40k."""
    return EngFormatter(sep="")


def value_formatter() -> FuncFormatter:
    """Each tick in full: a common factor above the axis would run into the title."""
    return FuncFormatter(lambda value, _: Formatter.fix_minus(f"{round(value, 12):zg}"))


def save_png(figure: Figure, path: Path, dpi: int) -> None:
    figure.savefig(fresh(path), dpi=dpi, pil_kwargs={"compress_level": 1})
