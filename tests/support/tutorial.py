"""The files and commands that docs/tutorial.md shows."""

import re
import shlex
import shutil
import sys

from checkout import ROOT
from jobs import TORCHRUN

FOLDER = ROOT / "examples/tutorial"
PAGE = (ROOT / "docs/tutorial.md").read_text()
_PROGRAMS = {
    "fleetfeed": [sys.executable, "-m", "fleetfeed"],
    "head": ["head"],
    "python": [sys.executable],
    "torchrun": TORCHRUN,
}


def copy_scripts(folder):
    for script in FOLDER.glob("*.py"):
        shutil.copy(script, folder)


def commands(*programs):
    """The page's commands for these programs, in order, each with the lines that it prints."""
    found = []
    for block in re.findall(r"```console\n(.*?)```", PAGE, re.S):
        for entry in re.split(r"^\$ ", block, flags=re.M)[1:]:
            command, *output = entry.splitlines()
            program, *arguments = shlex.split(command)
            command = [*_PROGRAMS[program], *arguments]
            if program in programs:
                found.append((command, output))
    return found
