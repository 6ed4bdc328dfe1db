"""Histograms as SVG, by matplotlib. They hold only numbers and dates, and never a user's text."""

import io
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fleetfeed.dataset.profiling.histograms import Histogram
from fleetfeed.errors import ConfigError

NOW, BEFORE = "#2563eb", "#f0a63c"  # They differ in lightness too.
_INCHES = 5.0, 1.9
_LETTERS_ACROSS = 52  # Of the labels under a chart, with the gaps between them.
_BAR = 0.84  # Of a bin's width.
_DAY = 86400 * 10**6
_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "font.family": "DejaVu Sans",
    "font.size": 10,
    "axes.edgecolor": "#c3c9d4",
    "axes.axisbelow": True,
    "grid.color": "#e9ecf1",
    **{f"axes.spines.{side}": False for side in ("left", "top", "right")},
    **{f"{axis}tick.labelcolor": "#667085" for axis in "xy"},
    **{f"{axis}tick.major.pad": 5 for axis in "xy"},
    "xtick.bottom": False,
    "ytick.left": False,
}


def require_matplotlib() -> None:
    try:
        import matplotlib  # noqa: F401
    except ImportError:
        raise ConfigError(
            "drawing a profile needs matplotlib: install fleetfeed[plot], or print the profile"
        ) from None


@contextmanager
def easel() -> Iterator["Easel"]:
    """Whatever the user's own settings of matplotlib are, which it leaves as they were."""
    require_matplotlib()
    import matplotlib

    with matplotlib.rc_context():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(_STYLE)
        yield Easel()


class Easel:
    """Making a figure takes longer than drawing it, so all charts share one."""

    def __init__(self) -> None:
        from matplotlib.backends.backend_svg import FigureCanvasSVG
        from matplotlib.figure import Figure

        figure = Figure(_INCHES, frameon=False)
        self._canvas = FigureCanvasSVG(figure)
        self._axes = figure.add_axes((0.09, 0.14, 0.87, 0.81), frameon=True, facecolor="none")
        self._axes.grid(axis="y", clip_on=False)
        # Otherwise each chart would be measured to find a place for titles that it lacks.
        self._axes.set_title("", y=1)
        for axis in self._axes.xaxis, self._axes.yaxis:
            axis.set_label_coords(0, 0)
        self._bars = [
            self._axes.stairs([0], fill=True, color=each, linewidth=0, clip_on=False)
            for each in (NOW, BEFORE)
        ]
        self.drawn = 0

    def svg(self, histogram: Histogram, are_times: bool = False) -> str:
        """Each side's shares. The first side stands to the right of the one it is compared with."""
        shares = [counts / max(1, counts.sum()) for counts in histogram.counts]
        bins, width = len(histogram.edges) - 1, _BAR / len(shares)
        for side, bars in enumerate(self._bars):
            bars.set_visible(side < len(shares))
            if side < len(shares):
                left = np.arange(bins) + (1 + _BAR) / 2 - (side + 1) * width
                heights = np.stack([_noticeable(shares, side), np.full(bins, np.nan)], 1)
                bars.set_data(heights.ravel()[:-1], np.stack([left, left + width], 1).ravel())
        margin, top = max(0, 6 - bins) / 2, max(each.max() for each in shares) or 1
        step = next(s for s in (0.01, 0.02, 0.05, 0.1, 0.2, 0.25, 0.5) if top <= 3.2 * s)
        marks = np.arange(0, top * 1.05, step)
        self._axes.set_yticks(marks, [f"{each:.0%}" for each in marks])
        self._axes.set_xticks(*_ticks(histogram, are_times))
        self._axes.set(xlim=(-margin, bins + margin), ylim=(0, top * 1.05))
        self._canvas.print_svg(text := io.StringIO())
        self.drawn += 1
        return _inline(text.getvalue())


def _noticeable(shares: list[NDArray[np.float64]], side: int) -> NDArray[np.float64]:
    """A bar with any values is at least a line."""
    least = max(each.max() for each in shares) / 100
    return np.where(shares[side] > 0, np.maximum(shares[side], least), np.nan)


def _inline(svg: str) -> str:
    """Only the drawing, without the ids that would repeat within a page, or needless digits."""
    drawing = svg[svg.index("<g ") : svg.rindex("</g>") + len("</g>")]
    drawing = re.sub(r' id="[^"]*"| transform="rotate\(-?0 [^"]*"', "", drawing)
    drawing = re.sub(r' d="[^"]*"', lambda path: re.sub(r"(\.\d)\d+|\n", r"\1", path[0]), drawing)
    drawing = re.sub(r">\s+<", "><", drawing)
    return f'<svg viewBox="0 0 {_INCHES[0] * 72:g} {_INCHES[1] * 72:g}" role="img">{drawing}</svg>'


def _ticks(histogram: Histogram, are_times: bool) -> tuple[list[float], list[str]]:
    """At edges, or under the bars if each holds one integer. Outliers' bars are marked too."""
    edges = histogram.edges
    places = np.flatnonzero(np.isfinite(edges))
    finite, widths = edges[places], np.diff(edges[places])
    are_single = histogram.is_whole and not are_times and len(widths) and (widths == 1).all()
    if are_single:
        places, finite = places[:-1], finite[:-1]
    is_even = len(widths) > 0 and np.allclose(widths, widths[0])
    numbers = np.rint(finite / widths[0]) if is_even else np.arange(len(finite))
    strides = [1, 2, 5, 10, 20] if is_even else [1, 3, 6, 12]
    if are_times and is_even and widths[0] < _DAY:
        strides = [each for each in range(1, 25) if _DAY % (each * widths[0]) == 0]
    for stride in (*strides, max(1, len(finite) - 1)):
        is_shown = (numbers - (numbers[0] if stride not in strides else 0)) % stride == 0
        labels = (_dates if are_times else _numbers)(finite[is_shown].tolist())
        letters = _LETTERS_ACROSS * stride / max(6, len(edges) - 1)
        if labels and max(map(len, labels)) + 1.5 <= letters:
            break
    ticks = dict(zip((places[is_shown] + 0.5 * are_single).tolist(), labels, strict=True))
    for place, label, edge in (
        (0.5, "less", edges[0]),
        (len(edges) - 1.5, histogram.beyond, edges[-1]),
    ):
        if np.isinf(edge):
            room = max(6, len(edges) - 1) / _LETTERS_ACROSS / 2
            ticks = {at: t for at, t in ticks.items() if abs(at - place) > (len(t) + 6) * room}
            ticks[place] = label
    return list(ticks), list(ticks.values())


def _numbers(edges: Sequence[float]) -> list[str]:
    def short(edge: float) -> str:
        for power, letter in (12, "T"), (9, "B"), (6, "M"), (3, "k"):
            if 1 <= abs(edge) / 10**power < 1000 and len(text := f"{edge / 10**power:.15g}") <= 4:
                return text + letter
        return f"{edge:.15g}"

    return list(map(short, edges))


def _dates(edges: Sequence[float]) -> list[str]:
    """To the coarsest unit that holds them all, and without the year or day that all have."""
    times = np.array(edges).clip(-(2.0**62), 2.0**62).astype(np.int64).astype("datetime64[us]")
    units: tuple[Any, ...] = "D", "m", "s", "ms", "us"
    unit = next(each for each in units if (times.astype(f"datetime64[{each}]") == times).all())
    texts = [str(each).replace("T", " ") for each in np.datetime_as_string(times, unit)]
    for same in ("2000-01-01 ", "2000-") if len(texts) > 1 else ():
        if len({each[: len(same)] for each in texts}) == 1 and unit != "D":
            return [each[len(same) :] for each in texts]
    return texts
