"""The README's chart."""

from collections.abc import Mapping

_COLOURS = "#1f6fb2", "#e08a1e"
_LEFT, _WIDTH, _BAR, _TOP = 200, 380, 18, 62


def as_svg(speedups: Mapping[str, Mapping[str, float]]) -> str:
    """`speedups` is by workload, then by comparison."""
    comparisons = list(next(iter(speedups.values())))
    unit = _WIDTH / max(max(each.values()) for each in speedups.values())
    group = _BAR * len(speedups) + 16
    height = _TOP + group * len(comparisons) + 14
    parts = [
        _text(12, 24, "How many times as fast fleetfeed is, on two cores", 'font-weight="bold"')
    ]
    for place, (workload, ratios) in enumerate(speedups.items()):
        colour, legend = _COLOURS[place], _LEFT + 130 * place
        parts += [_bar(legend, 36, 12, 12, colour), _text(legend + 18, 47, workload)]
        for row, comparison in enumerate(comparisons):
            top, length = _TOP + row * group + place * _BAR, ratios[comparison] * unit
            parts.append(_bar(_LEFT, top, length, _BAR - 2, colour))
            parts.append(_text(_LEFT + length + 6, top + 13, f"{ratios[comparison]:.1f}"))
    for row, comparison in enumerate(comparisons):
        parts.append(
            _text(_LEFT - 8, _TOP + row * group + _BAR + 4, comparison, 'text-anchor="end"')
        )
    parts.append(_bar(_LEFT + unit, _TOP - 4, 1, height - _TOP - 16, "#333"))
    parts.append(_text(_LEFT + unit, height - 7, "the peer", 'text-anchor="middle"'))
    size = f'width="{_LEFT + _WIDTH + 50}" height="{height}"'
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    )
    return "\n".join([opening, f'<rect {size} fill="white"/>', *parts, "</svg>\n"])


def _bar(x: float, y: float, width: float, height: float, colour: str) -> str:
    return f'<rect x="{x:.0f}" y="{y}" width="{width:.0f}" height="{height}" fill="{colour}"/>'


def _text(x: float, y: float, text: str, attributes: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y}" {attributes}>{text}</text>'
