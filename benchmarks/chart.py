"""The README's chart."""

from collections.abc import Mapping

_COLOUR = "#1f6fb2"
_LEFT, _WIDTH, _BAR, _ROW, _TOP = 270, 330, 16, 24, 42


def as_svg(speedups: Mapping[str, float]) -> str:
    unit = _WIDTH / max(speedups.values())
    height = _TOP + _ROW * len(speedups) + 20
    parts = [
        _text(12, 24, "How many times as fast fleetfeed is, on two cores", 'font-weight="bold"')
    ]
    for row, (comparison, speedup) in enumerate(sorted(speedups.items())):
        top, length = _TOP + row * _ROW, speedup * unit
        parts.append(_text(_LEFT - 8, top + 13, comparison, 'text-anchor="end"'))
        parts.append(_bar(_LEFT, top, length, _BAR, _COLOUR))
        parts.append(_text(_LEFT + length + 6, top + 13, f"{speedup:.1f}"))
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
