"""What every kind of dataset shares: its settings and its files."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

from typing_extensions import Unpack

from fleetfeed.common import checks
from fleetfeed.dataset.batching.workers import WorkerCounters
from fleetfeed.dataset.fleets import peers_of, process_peers
from fleetfeed.dataset.formats.tables import columns_of
from fleetfeed.dataset.loading.inputs import Listing
from fleetfeed.dataset.options import AllOptions, Options, UseVar
from fleetfeed.dataset.paddle.aliases import BaseAliases
from fleetfeed.dataset.paddle.descriptor import describe, settings_from
from fleetfeed.dataset.settings import Settings

FilePath = str | os.PathLike[str]
_INIT_DEFAULTS = {"batch_size": 1, "thread_num": 1, "use_var": (), "pipe_command": "cat"}


class DatasetBase(BaseAliases):
    _defaults = Settings()

    def __init__(self) -> None:
        self._settings = self._defaults
        self._listing = Listing()
        self._workers = WorkerCounters()

    def init(
        self,
        batch_size: int | None = None,
        thread_num: int | None = None,
        use_var: UseVar | None = None,
        pipe_command: str | None = None,
        **settings: Unpack[Options],
    ) -> None:
        """Sets these four, and any other setting given. `use_var` lists the slots of a line.

        One of the four that is not given comes from `data_feed_desc`, or else is 1, 1, none, "cat".
        """
        first = zip(_INIT_DEFAULTS, (batch_size, thread_num, use_var, pipe_command), strict=True)
        given = {**{name: value for name, value in first if value is not None}, **settings}
        updated = self._settings.updated(_INIT_DEFAULTS).updated(_with_descriptor(given))
        updated.require_consistent()
        self._settings = updated
        self._workers.note_change()

    def update_settings(self, **settings: Unpack[AllOptions]) -> None:
        """Changes the settings given, or none if one is wrong.

        Those that concern reading files apply from the next load.
        """
        present = self._settings
        if settings.get("data_feed_desc") is not None:
            present = present.updated({"use_var": ()})
        self._settings = present.updated(_with_descriptor(settings))
        self._workers.note_change()

    def set_filelist(
        self, filelist: FilePath | Iterable[FilePath], *, share_among: object = None
    ) -> None:
        """Sets the files, globs, directories or URLs that this trainer reads.

        With `share_among=fleet`, they are those of all trainers, and this one reads a near-equal
        part of their bytes.
        """
        given = [filelist] if isinstance(filelist, (str, os.PathLike)) else filelist
        paths = (checks.path("a file name", path) for path in checks.sequence("filelist", given))
        peers = peers_of(share_among, None)
        place = (peers.rank, peers.world_size) if peers.world_size > 1 else None
        self._listing = Listing(tuple(paths), place)
        self._workers.note_change()

    def set_data(self, data: Any) -> None:
        """Sets this trainer's rows, in place of files: a table, or columns by name."""
        self._listing = Listing(table=columns_of(data))
        self._workers.note_change()

    def get_filelist(self) -> list[str]:
        return list(self._listing.paths)

    def get_thread_num(self) -> int:
        return self._settings.thread_num

    def get_trainer_num(self) -> int:
        """The size of this process's fleet; 1 if none is open."""
        return process_peers().world_size

    def get_hdfs_config(self) -> tuple[str, str]:
        """`fs_name` and `fs_ugi`."""
        return self._settings.fs_name, self._settings.fs_ugi

    def get_download_cmd(self) -> str:
        return self._settings.download_cmd

    def get_data_feed_desc(self) -> str:
        """The settings as the text of a Paddle descriptor."""
        return describe(self._settings)

    _desc = get_data_feed_desc


def _with_descriptor(given: Mapping[str, Any]) -> dict[str, Any]:
    settings = dict(given)
    descriptor = settings.pop("data_feed_desc", None)
    return settings if descriptor is None else settings_from(descriptor, settings)
