"""Datasets and batches for PaddlePaddle. Importing this imports Paddle."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import paddle

from fleetfeed.dataset.paddle.feed import dtypes_of, entries_of, feed_of, plain_program
from fleetfeed.dataset.schema.ragged import Ragged
from fleetfeed.errors import ConfigError
from fleetfeed.paddle import names, ps_gpu, readers
from fleetfeed.paddle.hand_over import hand_over, needs_paddles_trainer
from fleetfeed.paddle.run import Fetches, Run
from fleetfeed.paddle.steps import run_step_by_step

__all__ = ["infer_from_dataset", "install", "to_feed", "to_tensors", "train_from_dataset"]


def install() -> None:
    """Makes Paddle's own names give fleetfeed's datasets and generators, and its readers take them.

    Call it before any `from paddle... import` of those names. A second call does nothing.

    Examples:
        >>> import paddle
        >>> ff.paddle.install()
        >>> isinstance(paddle.distributed.InMemoryDataset(), ff.InMemoryDataset)
        True
    """
    if paddle.distributed.InMemoryDataset is not names.InMemoryDataset:
        names.install()
        readers.install(train_from_dataset, infer_from_dataset)
        ps_gpu.install()


def to_feed(batch: Mapping[str, Any], program: Any = None, place: Any = None) -> dict[str, Any]:
    """Converts a batch to the `feed` of `Executor.run`.

    Args:
        batch: A batch, or a mapping from names to arrays and `Ragged`s.
        program: If given, the feed has only the slots that it takes, in the types that it declares.
        place: The Paddle place of the tensors. The default is the CPU.

    Returns:
        A tensor for each name. A ragged slot has the shape `[total, 1]`, and its offsets as LoD.
        A batch of groups also gives `group_offsets`.

    Raises:
        ConfigError: A slot has values that the program's integer type cannot hold.

    Examples:
        >>> ff.paddle.to_feed(batch)["tags"].lod()
        [[0, 2, 2]]
    """
    return feed_of(entries_of(batch), None if program is None else dtypes_of(program), place)


def to_tensors(batch: Mapping[str, Any], place: Any = None) -> dict[str, Any]:
    """Converts a batch to tensors for a dynamic graph.

    Args:
        batch: A batch, or a mapping from names to arrays and `Ragged`s.
        place: As for `paddle.to_tensor`.

    Returns:
        A tensor for each dense slot, and a `Ragged` of tensors for each ragged one. A batch of
        groups also gives `group_offsets`.

    Examples:
        >>> ff.paddle.to_tensors(batch)["tags"].values.tolist()
        [7, 8]
    """
    return {name: _to_tensor(value, place) for name, value in entries_of(batch).items()}


def train_from_dataset(
    exe: Any,
    program: Any = None,
    dataset: Iterable[Mapping[str, Any]] | None = None,
    scope: Any = None,
    thread: int = 0,
    debug: bool = False,
    fetch_list: Sequence[Any] | None = None,
    fetch_info: Sequence[str] | None = None,
    print_period: int = 100,
    fetch_handler: Any = None,
) -> None:
    """Runs a program on each batch of one pass. It replaces `Executor.train_from_dataset`.

    A program for a parameter server is handed over to Paddle's own trainer, with the rows. Any
    other goes through `exe.run`, on this thread.

    Args:
        exe: The executor.
        program: The program. The default is Paddle's default main program.
        dataset: A dataset, or any iterable of batches. Empty batches are skipped.
        scope: The scope to run in.
        thread: The threads of Paddle's trainer. The default is the dataset's `thread_num`.
        debug: Makes Paddle's trainer time each operation.
        fetch_list: Variables to print.
        fetch_info: A label for each of them.
        print_period: They are printed once in this many batches.
        fetch_handler: A Paddle `FetchHandler`, which is called every `period_secs`.

    Raises:
        ConfigError: There is no dataset, `fetch_info` does not match `fetch_list`, the program
            lacks its server, or a batch is empty and the program has collective operations.
        DataError: The rows cannot be read, or Paddle's trainer cannot take them all as they are.

    Examples:
        >>> import paddle
        >>> paddle.enable_static()
        >>> with paddle.static.program_guard(program := paddle.static.Program()):
        ...     clicks = paddle.static.data("label", [-1], "int64").sum()
        >>> exe = paddle.static.Executor(paddle.CPUPlace())
        >>> ff.paddle.train_from_dataset(
        ...     exe, program, ds, fetch_list=[clicks], fetch_info=["clicks"], print_period=2
        ... )
        batch: [2], clicks:[1]
        >>> paddle.disable_static()
    """
    fetches = Fetches(fetch_list, fetch_info, print_period, fetch_handler)
    _run(Run(exe, plain_program(program), scope, thread, debug, fetches, learns=True), dataset)


def infer_from_dataset(
    exe: Any,
    program: Any = None,
    dataset: Iterable[Mapping[str, Any]] | None = None,
    scope: Any = None,
    thread: int = 0,
    debug: bool = False,
    fetch_list: Sequence[Any] | None = None,
    fetch_info: Sequence[str] | None = None,
    print_period: int = 100,
    fetch_handler: Any = None,
) -> None:
    """Like `train_from_dataset`, but in test mode, without the backward pass and the optimizer.

    It takes the same arguments and raises the same errors.

    Examples:
        >>> import paddle
        >>> paddle.enable_static()
        >>> with paddle.static.program_guard(program := paddle.static.Program()):
        ...     clicks = paddle.static.data("label", [-1], "int64").sum()
        >>> exe = paddle.static.Executor(paddle.CPUPlace())
        >>> ff.paddle.infer_from_dataset(exe, program, ds, fetch_list=[clicks])
        >>> paddle.disable_static()
    """
    fetches = Fetches(fetch_list, fetch_info, print_period, fetch_handler)
    _run(Run(exe, plain_program(program), scope, thread, debug, fetches, learns=False), dataset)


def _run(run: Run, dataset: Iterable[Mapping[str, Any]] | None) -> None:
    if dataset is None:
        raise ConfigError("a dataset must be given")
    if needs_paddles_trainer(run.program, dataset):
        hand_over(run, dataset)
    else:
        run_step_by_step(run, dataset)


def _to_tensor(value: Any, place: Any) -> Any:
    if isinstance(value, Ragged):
        return Ragged(_to_tensor(value.values, place), _to_tensor(value.offsets, place))
    return paddle.to_tensor(value, place=place)
