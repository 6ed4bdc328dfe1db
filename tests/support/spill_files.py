"""Finding the files of spilled rows, which have no names."""

import os
from contextlib import suppress
from pathlib import Path


def spill_files(folder, pid="self"):
    """A path under /proc for each that the process has open in the folder."""
    found = []
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            if os.readlink(link).startswith(f"{folder}/"):
                found.append(link)
    return found


def bytes_moved():
    """What this process has read and written so far, through the page cache or not."""
    counters = dict(map(str.split, Path("/proc/self/io").read_text().splitlines()))
    return int(counters["rchar:"]), int(counters["wchar:"])
