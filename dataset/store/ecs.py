"""The memory limit of an Amazon ECS task, on EC2 or Fargate.

It is set on a cgroup above the container's, which cgroup v2 hides from within the container.
"""

import json
import logging
import os
from contextlib import closing
from functools import cache
from http.client import HTTPConnection, HTTPException
from typing import NamedTuple
from urllib.parse import urlsplit

_log = logging.getLogger("fleetfeed")
_TIMEOUT_SECONDS = 2


class Task(NamedTuple):
    arn: str
    memory_limit: int


def limited_task() -> Task | None:
    """The task that this process runs in, if there is one and it has a limit."""
    url = os.getenv("ECS_CONTAINER_METADATA_URI_V4") or os.getenv("ECS_CONTAINER_METADATA_URI")
    return _ask(url) if url else None


@cache  # The limit never changes, and the agent throttles those who ask often.
def _ask(url: str) -> Task | None:
    try:
        address = urlsplit(url)
        if address.scheme != "http" or not address.hostname:
            raise ValueError(f"{url} is no HTTP address")
        # Unlike urllib, this goes to no proxy and follows no redirect.
        with closing(HTTPConnection(address.netloc, timeout=_TIMEOUT_SECONDS)) as connection:
            connection.request("GET", f"{address.path}/task")
            task = json.load(connection.getresponse())
        arn, mebibytes = str(task["TaskARN"]), int(task.get("Limits", {}).get("Memory", 0))
    except (OSError, HTTPException, ValueError, LookupError, TypeError, AttributeError) as error:
        _log.warning("cannot learn the ECS task's memory limit, so set memory_limit: %r", error)
        return None
    return Task(arn, mebibytes << 20) if mebibytes > 0 else None
