"""Room for a large fleet's sockets under the limit on open files, which is often only 1,024."""

import resource
import warnings
from contextlib import suppress

from fleetfeed.common.frames import caller_level

_SOCKETS_PER_PEER = 2
# A dataset also has a memory file for each trainer of its host.
_AMPLE_OTHER_FILES, _FEWEST_OTHER_FILES = 512, 64


def make_room_for(world_size: int) -> None:
    sockets = _SOCKETS_PER_PEER * (world_size - 1)
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft == resource.RLIM_INFINITY or soft >= sockets + _AMPLE_OTHER_FILES:
        return
    # What the trainer could open without a fleet stays its own.
    wanted = sockets + max(soft, _AMPLE_OTHER_FILES)
    allowed = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, hard))
        soft = allowed
    if soft < sockets + _FEWEST_OTHER_FILES:
        warnings.warn(
            f"a shuffle among {world_size} trainers needs {sockets} sockets on each, and this "
            f"process may open only {soft} files in all: raise `ulimit -Hn`",
            RuntimeWarning,
            stacklevel=caller_level(),
        )
