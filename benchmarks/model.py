"""A model, not a measurement: Criteo 1TB, from the costs seen on this machine."""

from typing import NamedTuple

from load import INDEX_BYTES_PER_ROW
from measuring import ENCRYPTED, Runs, launched, script
from report import Report, figure
from shuffle import shuffles

ROWS = 4.4e9
FLEETS = 64, 1024
TRAINERS_PER_HOST = 8
HOST_LINK_BYTES_PER_SECOND = 100e9 / 8
# These streams carry 1.25M rows each, and those of the model's 64 trainers 1.07M.
FEW_TRAINERS, MANY_FILES = 4, 40
# These carry 244 rows each, so nearly all of their cost is fixed.
MANY_TRAINERS, FEW_FILES = 64, 2
MOST_WINDOWS_BYTES = 3 * (64 << 20)  # A loader's windows grow with the fleet, up to this.


class Costs(NamedTuple):
    row_bytes: float
    # Seconds of CPU, on the sender and the recipient together.
    per_row_sent: float
    per_stream: float
    per_row_of_loader: float  # Of a whole first epoch: the scan, the shuffle and the batches.
    per_row_scanned: float
    per_collective_rpc: float  # A barrier's seconds, divided among its ranks.
    loader_bytes: float  # What a trainer takes beside its rows and their second index.


def measure(report: Report) -> None:
    many_rows, few_rows = report.data.log(MANY_FILES), report.data.log(FEW_FILES)
    loader = launched(FEW_TRAINERS, script("loader.py", "--later-loaders=3"))
    commands = {
        "shuffle": [*ENCRYPTED, *shuffles(FEW_TRAINERS, 3)],
        "loader": [*ENCRYPTED, *loader],
    }
    long = report.measure(commands, many_rows, 1)
    short = report.measure({"shuffle": [*ENCRYPTED, *shuffles(MANY_TRAINERS, 2)]}, few_rows, 1)
    costs = fit(long["shuffle"], short["shuffle"], long["loader"])
    report.table(
        ["Fitted, with encryption", "Cost"],
        [
            [
                "A byte that is sent",
                figure(costs.per_row_sent / costs.row_bytes * 1e9, " ns of CPU"),
            ],
            ["A stream", figure(costs.per_stream * 1e3, " ms of CPU")],
            ["A rank in a sync", figure(costs.per_collective_rpc * 1e3, " ms on rank 0")],
            [
                "A row of a loader's first epoch",
                figure(costs.per_row_of_loader * 1e9, " ns of CPU"),
            ],
            ["Of that, the scan", figure(costs.per_row_scanned * 1e9, " ns of CPU")],
            ["A loader's buffers", figure(costs.loader_bytes / 1e6, " MB a trainer")],
        ],
    )
    columns = [predict(costs, trainers) for trainers in FLEETS]
    report.table(
        ["Modelled", *(f"{trainers:,} trainers" for trainers in FLEETS)],
        ([name, *(column[name] for column in columns)] for name in columns[0]),
    )


def fit(long: Runs, short: Runs, loader: Runs) -> Costs:
    """Solves two equations: a shuffle's CPU is a cost for each row sent and for each stream."""
    rows = long.median("rows")
    long_rows, short_rows = (runs.median("rows_sent") for runs in (long, short))
    long_cpu, short_cpu = (runs.median("cpu_seconds") for runs in (long, short))
    long_streams, short_streams = (n * (n - 1) for n in (FEW_TRAINERS, MANY_TRAINERS))
    determinant = long_rows * short_streams - short_rows * long_streams
    per_row_sent = (long_cpu * short_streams - short_cpu * long_streams) / determinant
    return Costs(
        row_bytes=long.median("held") / rows - INDEX_BYTES_PER_ROW,
        per_row_sent=per_row_sent,
        per_stream=(short_cpu - per_row_sent * short_rows) / short_streams,
        # In a large fleet the rows that stayed here are sent too.
        per_row_of_loader=(loader.median("cpu_seconds") + per_row_sent * (rows - long_rows)) / rows,
        per_row_scanned=(loader.median("first_cpu") - loader.median("again_cpu")) / rows,
        per_collective_rpc=short.median("barrier_seconds") / MANY_TRAINERS,
        loader_bytes=(loader.median("peak") - loader.median("held") - rows * INDEX_BYTES_PER_ROW)
        / FEW_TRAINERS,
    )


def predict(costs: Costs, trainers: int) -> dict[str, str]:
    """A row for a neighbour is charged like any other, though it goes through memory."""
    rows = ROWS / trainers
    held = rows * (costs.row_bytes + INDEX_BYTES_PER_ROW)
    leaving = rows * costs.row_bytes * (1 - TRAINERS_PER_HOST / trainers)
    link = leaving * TRAINERS_PER_HOST / HOST_LINK_BYTES_PER_SECOND
    streams = (trainers - 1) * costs.per_stream
    # Agree, count and vote, and the call on which each rank awaits an abort.
    rank_0 = 4 * trainers * costs.per_collective_rpc

    def on_a_host(size: float) -> str:
        return figure(size * TRAINERS_PER_HOST / 1e9, " GB")

    return {
        "The rows of a host": on_a_host(held),
        "Its link's time for an epoch": figure(link, " s"),
        "`global_shuffle`: peak memory of a host": on_a_host(2 * held + rows * INDEX_BYTES_PER_ROW),
        "`global_shuffle`: the call": figure(
            max(link, rows * costs.per_row_sent + streams) + rank_0, " s"
        ),
        "A loader: peak memory of a host": on_a_host(
            held + rows * INDEX_BYTES_PER_ROW + MOST_WINDOWS_BYTES + costs.loader_bytes
        ),
        "A loader: the first batch": figure(rows * costs.per_row_scanned + streams + rank_0, " s"),
        "A loader: a trainer's CPU for the epoch": figure(
            rows * costs.per_row_of_loader + streams, " s"
        ),
    }
