"""Base classes for scripts that turn raw lines into MultiSlot text.

Such a script starts once per file, so this module imports nothing slow.
"""

import sys
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from numbers import Integral, Real
from typing import Any

from fleetfeed.errors import ConfigError

Sample = Iterable[tuple[str, Any]]
Samples = Callable[[], Iterable[Sample | None]] | Iterable[Sample | None]


class _DataGenerator:
    # Class attributes, because subclasses often skip `super().__init__()`.
    batch_size_ = 32
    _slot_names: list[str] | None = None

    def set_batch(self, batch_size: int) -> None:
        """Sets `batch_size_`, the number of samples that `generate_batch` gets at a time.

        Args:
            batch_size: The default is 32. It is unrelated to the dataset's `batch_size`.

        Raises:
            ConfigError: It is not a positive integer.

        Examples:
            >>> ff.MultiSlotDataGenerator().set_batch(64)
        """
        if not isinstance(batch_size, Integral) or batch_size < 1:
            raise ConfigError(f"set_batch needs a positive integer, not {batch_size!r}")
        self.batch_size_ = batch_size

    def generate_sample(self, line: Any) -> Samples:
        """Override this to turn one line of input into samples.

        Args:
            line: The line, with its newline. Under `run_from_memory` it is None.

        Returns:
            The samples: yield them or, as in Paddle, return a function that does. A sample is a
            list, tuple or zip of `(name, values)`. A None in place of a sample is skipped.

        Examples:
            >>> class Words(ff.MultiSlotStringDataGenerator):
            ...     def generate_sample(self, line):
            ...         yield [("words", line.split())]
        """
        raise NotImplementedError(f"{type(self).__name__} must override generate_sample(line)")

    def generate_batch(self, samples: list[Sample]) -> Samples:
        """Override this to rework a group of samples, for example to pad them.

        Args:
            samples: Up to `batch_size_` samples.

        Returns:
            The samples to print, in the same forms as from `generate_sample`.

        Examples:
            >>> class ShortestFirst(ff.MultiSlotDataGenerator):
            ...     def generate_batch(self, samples):
            ...         yield from sorted(samples, key=lambda sample: len(sample[0][1]))
        """
        return lambda: iter(samples)

    def run_from_stdin(self) -> None:
        """Passes each line of standard input to `generate_sample`, and prints the samples.

        Raises:
            ConfigError: A sample is malformed.

        Examples:
            >>> Words().run_from_stdin()  # doctest: +SKIP
        """
        self._run(sys.stdin)

    def run_from_memory(self) -> None:
        """Calls `generate_sample(None)` once, and prints the samples.

        Raises:
            ConfigError: A sample is malformed.

        Examples:
            >>> class One(ff.MultiSlotDataGenerator):
            ...     def generate_sample(self, line):
            ...         yield [("id", [5])]
            >>> One().run_from_memory()
            1 5
        """
        self._run([None])

    def _run(self, lines: Iterable[str | None]) -> None:
        samples = self._samples_of(lines)
        while group := list(islice(samples, self.batch_size_)):
            sys.stdout.write("".join(map(self._gen_str, _each(self.generate_batch(group)))))

    def _samples_of(self, lines: Iterable[str | None]) -> Iterator[Sample]:
        for number, line in enumerate(lines, 1):
            try:
                yield from _each(self.generate_sample(line))
            except Exception:
                print(f"generate_sample failed on line {number}: {line!r:.200}", file=sys.stderr)
                raise

    def _gen_str(self, sample: Sample) -> str:
        if not isinstance(sample, (list, tuple, zip)):
            raise ConfigError(
                "a sample must be a list, tuple or zip of (name, values), "
                f"not a {type(sample).__name__}"
            )
        names, tokens = [], []
        for slot in sample:
            if not isinstance(slot, (list, tuple)) or len(slot) != 2:
                raise ConfigError(
                    f"a sample holds {slot!r:.200} in place of (name, values); generate_sample "
                    "must yield each sample, not return one"
                )
            name, values = slot
            if isinstance(values, (str, bytes, dict, set)) or not hasattr(values, "__len__"):
                raise ConfigError(f"slot {name!r} needs a list of values, not {values!r}")
            names.append(name)
            tokens.append(str(len(values)))
            tokens += self._format(name, values)
        if not names:
            raise ConfigError("a sample has no slots; yield None to skip a line")
        self._check_names(names)
        return " ".join(tokens) + "\n"

    def _check_names(self, names: list[str]) -> None:
        if self._slot_names is None:
            if not all(isinstance(name, str) for name in names):
                raise ConfigError(f"slot names must be strings: {names}")
            self._slot_names = names
        elif names != self._slot_names:
            raise ConfigError(f"a sample has slots {names}, but the first had {self._slot_names}")

    def _format(self, name: str, values: Any) -> list[str]:
        raise NotImplementedError


class MultiSlotDataGenerator(_DataGenerator):
    """The base class of a pipe command that prints numbers as MultiSlot text.

    Values are ints, floats or bools, from Python or numpy. Every sample must have the same names as
    the first. The names are not printed, so list the slots in the order of `use_var`.

    Examples:
        >>> class Clicks(ff.MultiSlotDataGenerator):
        ...     def generate_sample(self, line):
        ...         yield [("label", [1]), ("tags", [7, 8])]
        >>> Clicks().run_from_memory()
        1 1 2 7 8
    """

    def _format(self, name: str, values: Any) -> list[str]:
        return [
            str(value) if type(value) in (int, float) else _format_number(name, value)
            for value in values
        ]


class MultiSlotStringDataGenerator(_DataGenerator):
    """Like `MultiSlotDataGenerator`, for values that are already strings of one word each.

    Examples:
        >>> class Clicks(ff.MultiSlotStringDataGenerator):
        ...     def generate_sample(self, line):
        ...         yield [("label", ["1"]), ("tags", ["7", "8"])]
        >>> Clicks().run_from_memory()
        1 1 2 7 8
    """

    def _check_names(self, names: list[str]) -> None:
        """Paddle never looks at these names, so scripts pass anything."""

    def _format(self, name: str, values: Any) -> list[str]:
        for value in values:
            # A blank inside a value would shift every later token to another slot.
            if not isinstance(value, str) or len(value.split()) != 1 or "\n" in value:
                raise ConfigError(f"slot {name!r} needs one word per value, not {value!r}")
        return list(values)


def _format_number(name: str, value: object) -> str:
    if hasattr(value, "item") and not hasattr(value, "__len__"):
        value = value.item()  # numpy's bool is not a number.
    if isinstance(value, Integral):
        return str(int(value))
    if isinstance(value, Real):
        return str(float(value))
    raise ConfigError(f"slot {name!r} needs ints or floats, not {value!r}")


def _each(samples: Samples | None) -> Iterator[Sample]:
    if samples is None:
        raise ConfigError("generate_sample and generate_batch must yield samples, not return None")
    return (item for item in (samples() if callable(samples) else samples) if item is not None)
