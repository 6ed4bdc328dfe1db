"""The epochs of a `QueueDataset`."""

from contextlib import nullcontext

from fleetfeed.dataset.batching.stream_state import StreamState
from fleetfeed.dataset.streaming import QueueDataset
from fleetfeed.loader.source import OpenPass, Source, every_row_in_order, refuse_state_in_dataset
from fleetfeed.loader.state import LoaderState, Resume


class StreamedRows(Source):
    def __init__(self, dataset: QueueDataset, fleet: object) -> None:
        self._dataset, self._fleet = dataset, fleet

    def open(self, start: LoaderState) -> OpenPass:
        dataset = self._dataset
        refuse_state_in_dataset(dataset._cursor.listing is None and dataset._cursor.start.step > 0)
        try:
            if start.resume:
                dataset.load_state_dict(start.resume)
            else:
                dataset._begin_epoch(start.seed, start.epoch, start.shuffle)
            with nullcontext() if start.shuffle else every_row_in_order(dataset):
                return OpenPass(dataset.equal_steps(self._fleet), None, StreamState.as_dict)
        except BaseException:
            dataset._begin_epoch(start.seed, start.epoch, start.shuffle)  # Forgets the resume.
            raise

    def steps(self, state: LoaderState) -> None:
        return None

    def check(self, resume: Resume) -> None:
        StreamState.parse(resume)
