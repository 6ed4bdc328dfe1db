"""Measures fleetfeed beside its baseline and other systems, checks each result, and judges it."""

import math
import sys

import capped
import chart
import features
import join
import load
import loader
import negatives
import paddle_epoch
import serving
import shuffle
import spill
from report import run_parts

PARTS = {
    "start": loader.measure_start,
    "waiting": loader.measure_waiting,
    "grpc": shuffle.measure_grpc,
    "raw": load.measure_raw,
    "spill": spill.measure,
    "capped": capped.measure,
    "host": shuffle.measure_one_host,
    "features": features.measure,
    "negatives": negatives.measure,
    "join": join.measure,
    "serving": serving.measure,
    "multislot": load.measure_multislot,
    "paddle": paddle_epoch.measure,
}
CHARTED = {"spill", "features", "multislot"}

if __name__ == "__main__":
    report = run_parts(__doc__, PARTS)
    report.table(["What", "Target", "Measured", "Verdict"], report.targets)
    if report.parts >= CHARTED:
        speedups = {name: each for name, each in report.speedups.items() if not math.isnan(each)}
        (report.data.folder / "speed.svg").write_text(chart.as_svg(speedups))
    sys.exit(report.has_failures)
