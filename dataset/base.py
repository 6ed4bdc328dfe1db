"""What every kind of dataset shares: its settings and its files."""

import os
from collections.abc import Iterable
from typing import Any

from fleetfeed.dataset import checks
from fleetfeed.dataset.settings import Settings
from fleetfeed.dataset.slot import Slot


class DatasetBase:
    def __init__(self) -> None:
        self._settings = Settings()
        self._paths: list[str] = []

    def init(
        self,
        batch_size: int = 1,
        thread_num: int = 1,
        use_var: Iterable[Slot] = (),
        pipe_command: str = "cat",
        **settings: Any,
    ) -> None:
        """Sets these four, and any other setting given. `use_var` lists the slots of a line."""
        self.update_settings(
            batch_size=batch_size,
            thread_num=thread_num,
            use_var=use_var,
            pipe_command=pipe_command,
            **settings,
        )

    def update_settings(self, **settings: Any) -> None:
        """Changes the settings given, or none if one is wrong.

        Those that concern reading files apply from the next load.
        """
        self._settings = self._settings.updated(settings)

    def set_filelist(self, filelist: Iterable[str | os.PathLike[str]]) -> None:
        """Sets the files that this trainer reads."""
        self._paths = [
            checks.path("a file name", path) for path in checks.sequence("filelist", filelist)
        ]
