"""A profile as HTML, with no script and nothing to fetch. A user's text goes through `_text`."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from html import escape
from operator import itemgetter

from fleetfeed.dataset.profiling import charts, histograms, wording
from fleetfeed.dataset.profiling.comparison import Comparison, Source, unexpected_drift
from fleetfeed.dataset.profiling.drift import NOTABLE, SEVERE
from fleetfeed.dataset.profiling.page_style import STYLE
from fleetfeed.dataset.profiling.slot_profile import SlotProfile

_MOST_CHARTS = 600  # Later entries have their figures without charts.
_MOST_CARDS, _MOST_VALUES, _MOST_FILES, _OPEN_COLUMNS = 1000, 6, 3, 2
_Figure = Callable[[SlotProfile], str]
_OVERVIEW: dict[str, _Figure] = {
    "Missing": wording.missing,
    "Unknown": wording.unknown,
    "Distinct": wording.distinct,
    "Length": wording.length,
}
_LEGEND = (
    "<b>Missing</b> is empty, NaN, or equal to the slot's default. "
    "<b>Unknown</b> is not in a feature's vocabulary or side table."
)
_DRIFT = (
    "<b>Drift</b> is the total variation distance beyond chance: "
    "0 if nothing has moved, and 1 if all has."
)


def document(shown: Comparison) -> str:
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta http-equiv="Content-Security-Policy" '
        "content=\"default-src 'none'; style-src 'unsafe-inline'\">"
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>Data profile: {wording.headline(shown)}</title></head>\n"
        f'<body style="margin:0;background:#f6f7f9">{fragment(shown)}</body></html>\n'
    )


def fragment(shown: Comparison) -> str:
    """Its style applies only to itself, so it can stand in a notebook."""
    entries, is_compared = list(shown.entries.values()), shown.against is not None
    with charts.easel() as easel:
        # Each entry gets its own charts before any gets those of its parts.
        panels = [_panels(easel, entry) for entry in entries[:_MOST_CARDS]]
        most_columns = max(_OPEN_COLUMNS, _MOST_CARDS // max(1, len(entries)))
        cards = [
            f'<section id="profile-{number}">{_title("h2", _text(entry.name), entry, is_compared)}'
            f"{own}{''.join(_parts(easel, entry, most_columns))}</section>"
            for number, (entry, own) in enumerate(zip(entries, panels, strict=False))
        ]
    sources = [_source("before", "Against", shown.against)] if shown.against else []
    sources += [_source("now", "This data", shown.source)]
    gone = f"<b>No longer there:</b> {', '.join(map(_text, shown.gone))}. " if shown.gone else ""
    rows = [_overview_row(*each, is_compared) for each in enumerate(entries)]
    heads = "".join(f"<th>{name}</th>" for name in ["Drift"] * is_compared + list(_OVERVIEW))
    return "\n".join(
        [
            # The other classes keep a notebook from typesetting what is between dollar signs.
            f'<div class="fleetfeed-profile mathjax_ignore tex2jax_ignore"><style>{STYLE}</style>',
            f"<header><div><h1>Data profile</h1><p>{wording.headline(shown)}</p></div>",
            f"{''.join(sources)}</header>",
            f'<section class="overview"><table><tr><th>Name</th><th>Type</th>{heads}</tr>',
            *rows,
            f'</table><p class="note">{gone}{_LEGEND} {_DRIFT * is_compared}</p></section>',
            *cards,
            "</div>",
        ]
    )


def _text(text: str) -> str:
    """Isolated, so that a right-to-left script does not reorder what stands beside it."""
    return f"<bdi dir=ltr>{escape(wording.visible(text))}</bdi>"


def _source(side: str, title: str, source: Source) -> str:
    files = [_text(each) for each in source.files[:_MOST_FILES]]
    files += [f"and {more:,} more"] if (more := len(source.files) - len(files)) else []
    rows = f"{source.rows:,} row{'s' * (source.rows != 1)}"
    return f'<div class="source {side}"><b>{title}</b> {rows}<p>{", ".join(files)}</p></div>'


def _sides(entry: SlotProfile) -> list[tuple[str, SlotProfile]]:
    return [*([("before", entry.against)] if entry.against else []), ("now", entry)]


def _drift(entry: SlotProfile) -> str:
    moved = unexpected_drift(entry)
    level = "severe" if moved >= SEVERE else "notable" if moved >= NOTABLE else "calm"
    meter = f'<i class="meter"><i style="width:{entry.drift or 0:.0%}"></i></i>'
    cause = _text(wording.cause(entry))
    return f'<span class="drift {level}">{meter}<b>{wording.drift(entry)}</b> {cause}</span>'


def _overview_row(number: int, entry: SlotProfile, is_compared: bool) -> str:
    name = _text(entry.name)
    cells = [f'<a href="#profile-{number}">{name}</a>' if number < _MOST_CARDS else name]
    cells += [_type(entry), *[_drift(entry)] * is_compared]
    for title, figure in _OVERVIEW.items():
        *before, now = dict.fromkeys(escape(figure(side)) for _, side in _sides(entry))
        is_alarming = title == "Unknown" and (entry.unknown or 0) >= SEVERE
        is_alarming |= entry._drifts.get(title.lower(), 0) >= SEVERE
        now = f"<mark>{now}</mark>" if is_alarming else now
        cells += ["".join(f'<span class="was">{each} →</span> ' for each in before) + now]
    return f"<tr>{''.join(f'<td>{cell}</td>' for cell in cells)}</tr>"


def _type(entry: SlotProfile) -> str:
    feature = " feature" if entry._is_feature else ""
    return f'<span class="type">{wording.type_of(entry)}{feature}</span>'


def _title(tag: str, name: str, entry: SlotProfile, is_compared: bool) -> str:
    return f"<{tag}>{name} {_type(entry)}{_drift(entry) * is_compared}</{tag}>"


def _parts(easel: charts.Easel, entry: SlotProfile, most_columns: int) -> Iterator[str]:
    """Its feature and its columns, of which those that say little are folded away."""

    def drawn(name: str, part: SlotProfile) -> str:
        return _title("h3", name, part, bool(part.against)) + _panels(easel, part)

    if feature := entry.feature:
        computed = drawn("As a feature", feature)
        yield _folded("As a feature", computed) if feature._values.kind == "ids" else computed
    columns = sorted(entry.columns.values(), key=lambda each: -(each.drift or 0))
    shown = [drawn(f"Column {_text(each.name)}", each) for each in columns[:most_columns]]
    moved = sum(unexpected_drift(each) >= NOTABLE for each in columns[:_OPEN_COLUMNS])
    yield from shown[:moved]
    if others := shown[moved:]:
        yield _folded(f"Columns ({len(others)} of {len(columns)})", "".join(others))


def _folded(summary: str, content: str) -> str:
    return f"<details><summary>{summary}</summary>{content}</details>"


def _panels(easel: charts.Easel, entry: SlotProfile) -> str:
    drawings = _charts(easel, entry) if easel.drawn < _MOST_CHARTS else []
    panels = _figures(entry), "".join(drawings), _most_frequent(entry)
    return f'<div class="panels">{"".join(f"<div>{each}</div>" for each in panels)}</div>'


def _figures(entry: SlotProfile) -> str:
    figures: list[tuple[str, _Figure]] = [("Missing", wording.missing)]
    figures += [(f"<small>{_text(name)}</small>", figure) for name, figure in wording.gaps(entry)]
    figures += [("Unknown", wording.unknown), ("Distinct", wording.distinct)]
    figures += [("Length", wording.length)] * (wording.length(entry) != "1")
    for name, at in ("Least", 0), ("Median", 0.5), ("Greatest", 1):
        figures += [(name, partial(wording.quantile, at=at))]
    rows = [(name, [figure(side) for _, side in _sides(entry)]) for name, figure in figures]
    shown = [(name, map(escape, cells)) for name, cells in rows if set(cells) != {wording.NOTHING}]
    return _table("figures", "Figures", entry, shown)


def _table(
    kind: str, title: str, entry: SlotProfile, rows: Sequence[tuple[str, Iterable[str]]]
) -> str:
    """With a column for each side."""
    names = {"before": "against", "now": "this"}
    heads = [
        f'<th class="{side}">{names[side] * bool(entry.against)}</th>' for side, _ in _sides(entry)
    ]
    lines = [f"<td>{name}</td>{''.join(f'<td>{c}</td>' for c in cells)}" for name, cells in rows]
    body = "".join(f"<tr>{line}</tr>" for line in [f"<th>{title}</th>{''.join(heads)}", *lines])
    return f'<table class="{kind}">{body}</table>'


def _charts(easel: charts.Easel, entry: SlotProfile) -> Iterator[str]:
    sides = [side for _, side in _sides(entry)][::-1]
    if any(side._values.total for side in sides):
        are_ids = not all(side._values.steps for side in sides)
        ranks = "Ids, by their rank" + " in the other data" * bool(entry.against)
        title = ranks if are_ids else "Values"
        title += " (estimated)" * (are_ids and any(side._values.sample.bar for side in sides))
        are_times = not are_ids and all(side._values.kind == "times" for side in sides)
        yield f"<h4>{title}</h4>{easel.svg(entry._histogram_with(sides[1:]), are_times)}"
    lengths = [side._lengths for side in sides if side._lengths]
    sizes = {size for side in sides for size in side.lengths}
    if len(lengths) == len(sides) and len(sizes) > 1 and sizes != {0, 1}:
        yield f"<h4>Rows, by length</h4>{easel.svg(histograms.of_values(lengths))}"


def _most_frequent(entry: SlotProfile) -> str:
    if len({(side._values.kind == "floats", side._is_rounded) for _, side in _sides(entry)}) > 1:
        entry = entry._compared(None)  # Their keys mean different things.
    sides = {name: side._values for name, side in _sides(entry)}
    # Each side's first, then each side's second, so that neither hides the other.
    ranked = [(n, key, side) for side in sides.values() for n, key in enumerate(side.top)]
    holders = {key: side for _, key, side in sorted(ranked, key=itemgetter(0))}
    keys = list(holders)[:_MOST_VALUES]
    if entry._is_rounded or not keys:
        return ""
    words = {key: word for side in sides.values() for key, word in side.strings.items()}
    texts = {key: _text(wording.value(words.get(key, holders[key].value_of(key)))) for key in keys}
    if all(side.distinct == side.total for side in sides.values()):
        some = "<br>".join(texts.values())
        return f'<h4>No value occurs twice. Some are:</h4><p class="some">{some}</p>'
    shares = {key: [side.share_of(key) for side in sides.values()] for key in keys}
    greatest = max(0.01, *(share for each in shares.values() for share, _ in each))
    rows = [
        (texts[key], [_bar(side, *share, greatest) for side, share in zip(sides, own, strict=True)])
        for key, own in sorted(shares.items(), key=lambda item: item[1][::-1], reverse=True)
    ]
    return _table("frequent", "Most frequent", entry, rows)


def _bar(side: str, share: float, is_exact: bool, greatest: float) -> str:
    text = wording.share(share)
    text = text if is_exact or text.startswith("<") else f"≤{text}"
    bar = f'<i class="{side}" style="width:{share * is_exact / greatest:.0%}"></i>'
    return f"<span>{escape(text)}</span><i>{bar}</i>"
