"""Tells a command that a person typed from one that a launcher started on every rank."""

import os
import re
import sys
from contextlib import suppress
from pathlib import Path

# A shell with options at most, and so with no script or command to run.
_BARE_SHELL = re.compile(rb"([^\0]*/)?-?(ba|da|fi|k|t?c|z)?sh\0(-[^\0]*\0)*")


def is_typed_within(task: int) -> bool:
    """Whether an interactive shell or prompt lies between the process `task` and this one."""
    if hasattr(sys, "ps1"):
        return True
    pid = os.getpid()
    with suppress(OSError):  # The walk ends above the first process, if not at the task.
        while True:
            process = Path(f"/proc/{pid}")
            if _BARE_SHELL.fullmatch((process / "cmdline").read_bytes()):
                return os.readlink(process / "fd/0").startswith("/dev/pts/")
            if pid == task:
                break
            pid = int((process / "stat").read_bytes().rpartition(b")")[2].split()[1])
    return False
