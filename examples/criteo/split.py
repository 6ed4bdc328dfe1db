"""Cuts a CSV file into three uneven parts: python split.py FILE FOLDER"""

import sys
from itertools import pairwise
from pathlib import Path

source, folder = map(Path, sys.argv[1:])
header, *rows = source.read_text().splitlines(keepends=True)
folder.mkdir(parents=True, exist_ok=True)
cuts = [0, -(-len(rows) * 70 // 100), -(-len(rows) * 95 // 100), len(rows)]
for index, (start, end) in enumerate(pairwise(cuts)):
    (folder / f"part-{index}.csv").write_text("".join([header, *rows[start:end]]))
