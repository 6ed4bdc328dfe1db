"""The table and the page: a user's text stays text, and odd data still gives a sound page."""

import os
import re
import sys
import unicodedata
from html.parser import HTMLParser

import matplotlib
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from tables import table

import fleetfeed as ff
from fleetfeed.cli import main
from fleetfeed.dataset.profiling import page

TEXTS = {
    "<script>alert(1)</script>": "<script>alert(1)</script>",
    '$\\x$ "><img src=x> &amp;': '$\\x$ "><img src=x> &amp;',
    "\x1b[2J\n\u202eevil\x9b": "\\x1b[2J\\n\\u202eevil\\x9b",
    "北京 שלום": "北京 שלום",
}
TAGS = """html head meta title body style div header section details summary h1 h2 h3 h4 p a b i br
    bdi mark small span table tr th td svg g path text"""


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts, self.links, self.ids = [], [], [], []
        self.feed(html)
        assert set(self.tags) <= set(TAGS.split())
        assert not re.search(r"://|url\(|@import| src=\"", html)
        assert len(set(self.ids)) == len(self.ids)
        assert set(self.links) <= {f"#{each}" for each in self.ids}

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name.endswith(("href", "src"))]
        self.ids += [value for name, value in attributes if name == "id"]

    def handle_data(self, text):
        self.texts.append(text)


def saved(profile, folder):
    profile.save(folder / "report.html")
    return Page((folder / "report.html").read_text())


def test_a_users_text_stays_text(tmp_path):
    slots = [ff.Slot(text, "string", shape=[], default=text) for text in TEXTS]
    dataset = table(slots, **{text: [*TEXTS, text, None] for text in TEXTS})
    profile = dataset.profile(against=dataset)
    for shown in saved(profile, tmp_path), Page(profile._repr_html_()):
        # In the overview, as a title, and among the values of each slot.
        assert [shown.texts.count(each) for each in TEXTS.values()] == [6] * 4
    header, *lines = str(profile).splitlines()[2:7]
    assert all(line.isprintable() for line in lines)
    for line, text in zip(lines, TEXTS.values(), strict=True):
        start = line[: line.index("string")]
        cells = len(start) + sum(unicodedata.east_asian_width(each) == "W" for each in start)
        assert (start.rstrip(), cells) == (text, header.index("type"))


@pytest.mark.filterwarnings("error")
def test_odd_data_gives_a_sound_page(tmp_path):
    columns = {
        "constant": ("float32", [9.99] * 4),
        "huge": ("float32", [-3.4e38, 3.4e38, 0, 1e-45]),
        "infinite": ("float32", [np.inf, -np.inf, np.inf, np.inf]),
        "nan": ("float32", [np.nan] * 4),
        "id": ("int64", [2**63, 2**63, 2**64 - 2**60, 5]),
        "time": ("time", np.array(["0001-01-01", "9999-12-31", "2026-03-01", "2026-03-01"], "M8")),
    }
    slots = [ff.Slot(name, dtype, shape=[]) for name, (dtype, _) in columns.items()]
    full = table(slots, **{name: cells for name, (_, cells) in columns.items()})
    empty = full.filter(ff.col("constant") < 0)
    texts = saved(full.profile(), tmp_path).texts
    assert {"9.99", "-inf", "3.4e+38", str(2**63), "2026-03-01 00:00:00"} <= set(texts)
    for now, before in (empty, None), (empty, full), (full, empty):
        profile = now.profile(before)
        assert saved(profile, tmp_path).tags.count("svg") == 5 * bool(before is not None)
        assert [entry.drift for entry in profile.values()] == [None] * 6
        assert len(str(profile).splitlines()) == 3 + 6


def test_the_size_of_a_page_is_bounded(tmp_path, monkeypatch):
    monkeypatch.setattr(page, "_MOST_CHARTS", 3)
    monkeypatch.setattr(page, "_MOST_CARDS", 10)
    slots = [ff.Slot(f"slot {number}", "string", shape=[]) for number in range(200)]
    shown = saved(table(slots, **{s.name: ["x" * 10_000] * 2 for s in slots}).profile(), tmp_path)
    assert (shown.tags.count("svg"), shown.tags.count("h2")) == (3, 10)
    assert {slot.name for slot in slots} <= set(shown.texts)
    assert (tmp_path / "report.html").stat().st_size < 60_000


def test_a_page_is_private_and_does_not_depend_on_matplotlibs_settings(tmp_path):
    profile, path = table([ff.Slot("x", "int64")], x=[[1, 2], []]).profile(), tmp_path / "a.html"
    profile.save(path)
    first, mode = path.read_bytes(), path.stat().st_mode & 0o777
    path.chmod(0o640)
    with matplotlib.rc_context({"text.usetex": True, "axes.facecolor": "red"}):
        profile.save(path)
        assert matplotlib.rcParams["text.usetex"]
    assert (path.read_bytes(), mode, path.stat().st_mode & 0o777) == (first, 0o600, 0o640)
    with pytest.raises(ff.DataError, match="cannot write"):
        profile.save(tmp_path / "absent/a.html")
    assert os.listdir(tmp_path) == ["a.html"]


def test_only_drawing_needs_the_extra(tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    profile = table([ff.Slot("x", "int64")], x=[[1, 1], []]).profile()
    assert " ".join(str(profile).split()).endswith("x int64[] 50.0% - 1 1.0 (0 to 2) 1 (100%)")
    assert profile._repr_html_() is None
    with pytest.raises(ff.ConfigError, match=r"fleetfeed\[plot\]"):
        profile.save(tmp_path / "a.html")
    assert main(["inspect", "unread.csv", "--html", str(tmp_path / "a.html")]) == 2
    assert "fleetfeed[plot]" in capsys.readouterr().err
    assert not os.listdir(tmp_path)


def test_inspect_writes_the_same_page(tmp_path, capsys):
    (path := tmp_path / "<b>$a$\x1b\udcff.csv").write_text(
        "site,price\nnews,0\nnews,\nblog,1.5\nx,y\n"
    )
    assert main(["inspect", str(path), "--html", str(tmp_path / "a.html")]) == 1
    assert "bad lines: 1\n" in (printed := capsys.readouterr().out)
    assert all(line.isprintable() for line in printed.split("\n"))
    slots = [ff.Slot("site", "string", shape=[]), ff.Slot("price", "float32")]
    with pytest.warns(RuntimeWarning, match="skipped"):
        profile = ff.read(path, slots, fleet=ff.ALONE, on_error="skip").profile()
    assert f"{tmp_path}/<b>$a$\\x1b\\udcff.csv" in saved(profile, tmp_path).texts
    assert (tmp_path / "a.html").read_text() == (tmp_path / "report.html").read_text()
    assert profile["price"].missing == 1 / 3

    os.mkfifo(pipe := tmp_path / "pipe")
    assert main(["inspect", str(pipe), "--format=csv", "--slot=x:int64", "--html=b.html"]) == 2
    assert "no regular file" in capsys.readouterr().err


def test_a_page_replaces_no_data(tmp_path, capsys):
    texts = {"1.csv": "a,b\n1,2\n", "2.csv": "a,b\n3,4\n", "3.csv": ""}
    for name, text in texts.items():
        (tmp_path / name).write_text(text)
    first, second, empty = (str(tmp_path / name) for name in texts)
    for path, files, problem in (first, second, "no HTML page"), (empty, tmp_path, "to profile"):
        assert main(["inspect", "--html", path, str(files)]) == 2
        assert problem in capsys.readouterr().err
    profile = table([ff.Slot("x", "int64")], x=[[]]).profile()
    with pytest.raises(ff.ConfigError, match="no HTML page"):
        profile.save(first)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == texts
    for _ in range(2):
        profile.save(empty)
    assert "1 row" in Page((tmp_path / "3.csv").read_text()).texts


def test_inspect_hashes_bytes_that_are_no_text(tmp_path):
    pq.write_table(pa.table({"key": [b"\xff", b"a", b"b"]}), tmp_path / "a.parquet")
    assert main(["inspect", str(tmp_path / "a.parquet"), "--html", str(tmp_path / "a.html")]) == 0
    assert {"3 rows", "hashed"} <= set(Page((tmp_path / "a.html").read_text()).texts)
