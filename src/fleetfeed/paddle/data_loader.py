"""What `DataLoader.from_dataset` returns for one of our datasets."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import paddle

from fleetfeed.dataset.paddle.feed import entries_of, feed_of


class DatasetLoader:
    """Each step is a list with a feed for each place. As in Paddle, it is its own iterator."""

    def __init__(self, dataset: Any, places: Any, drop_last: bool) -> None:
        given = places if isinstance(places, (list, tuple)) else [places]
        self._places = [paddle.base.framework._get_paddle_place(place) for place in given]
        self._dataset, self._drop_last = dataset, drop_last
        self._steps: Iterator[list[dict[str, Any]]] = iter(())

    def __call__(self) -> "DatasetLoader":
        return self

    def __iter__(self) -> "DatasetLoader":
        # A pass keeps the settings that it began with. Only this one drops alike on all ranks.
        dataset, before = self._dataset, self._dataset.last_batch
        dataset.last_batch = "drop" if self._drop_last else before
        try:
            self._steps = self._read(iter(dataset))
        finally:
            dataset.last_batch = before
        return self

    def __next__(self) -> list[dict[str, Any]]:
        return next(self._steps)

    def _read(self, batches: Iterator[Any]) -> Iterator[list[dict[str, Any]]]:
        kept = (batch for batch in batches if batch.size)
        while step := list(islice(kept, len(self._places))):
            if len(step) == len(self._places) or not self._drop_last:
                pairs = zip(step, self._places, strict=False)
                yield [feed_of(entries_of(batch), None, place) for batch, place in pairs]
