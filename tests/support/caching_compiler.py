#!/usr/bin/env python3
"""g++, except that it compiles the same text with the same flags only once.

ccache would miss, because pip puts pybind11's headers in a new folder for each build. Every source
is still preprocessed, so a file that a package lacks still fails its build.
"""

import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

command = ["g++", *sys.argv[1:]]
if "-c" not in command:
    os.execvp("g++", command)
at = command.index("-o")
output, rest = command[at + 1], command[:at] + command[at + 2 :]
text = subprocess.check_output([*rest, "-E", "-P"])
flags = [word for word in rest if not word.startswith("-I")]
for folder in (word[2:] for word in rest if word.startswith("-I/")):
    text = text.replace(os.fsencode(folder), b"")  # From __FILE__ in the headers' messages.
cached = Path(os.environ["OBJECT_CACHE"], hashlib.sha256(repr(flags).encode() + text).hexdigest())
if not cached.exists():
    subprocess.run([*rest, "-o", cached], check=True)
shutil.copy(cached, output)
