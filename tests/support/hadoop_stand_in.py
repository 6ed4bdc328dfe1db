"""Answers `hadoop fs` from a local folder, in the words of the real client, without a JVM."""

import glob
import gzip
import json
import os
import re
import sys
from xml.etree import ElementTree


def main(root, log, arguments):
    if "-conf" in arguments:  # The log and errors show its settings in the place of its name.
        at = arguments.index("-conf") + 1
        properties = ElementTree.parse(arguments[at]).getroot()
        arguments[at] = str({name.text: value.text for name, value in properties})
    with open(log, "a") as file:
        print(json.dumps(arguments), file=file)
    at = next(i for i, each in enumerate(arguments) if each in ("-ls", "-cat", "-text", "get"))
    command, *paths = arguments[at:]
    option, status = paths.pop(0) if command == "-ls" else None, 0
    for path in paths:
        server, pattern = re.fullmatch(r"(?s)(\w+:(?://[^/]*)?)(.*)", path).groups()
        pattern = re.sub(r"\\(.)", lambda match: glob.escape(match[1]), pattern)
        if not (matches := sorted(glob.glob(glob.escape(root) + pattern))):
            print(f"{command.lstrip('-')}: `{path}': No such file or directory", file=sys.stderr)
            status = 1
        for match in matches:
            if command != "-ls":
                with (gzip.open if command == "-text" else open)(match, "rb") as file:
                    sys.stdout.buffer.write(file.read())
                continue
            below = (os.path.join(d, n) for d, a, b in os.walk(match) for n in a + b)
            for each in below if option == "-R" and os.path.isdir(match) else [match]:
                kind = "drwxr-xr-x   -" if os.path.isdir(each) else "-rw-r--r--+  3"
                shown = (server if "//" in server else "hdfs://") + os.path.normpath(each)[
                    len(root) :
                ]
                print(f"{kind} me domain users {os.path.getsize(each):10} 2024-01-02 03:04 {shown}")
        if "broken" in path:
            sys.exit("failed with " + " ".join(arguments))
    sys.exit(status)
