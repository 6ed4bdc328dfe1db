"""Writing a file that is either whole or absent, and that opens the user's data to nobody new."""

import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

from fleetfeed.errors import DataError

_ACL = "system.posix_acl_access"


def create_private(path: str | os.PathLike[str]) -> BinaryIO:
    """Who may read the data's source cannot be known from here, so only the owner may read this."""
    return open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600))


@contextmanager
def written_whole(path: str) -> Iterator[BinaryIO]:
    """A new file is private. One that replaces another has the readers of that one."""
    folder, name = os.path.split(path)
    draft = os.path.join(folder, f".{name}.{secrets.token_hex(4)}")
    try:
        with create_private(draft) as file:
            yield file
            with suppress(OSError):  # Then it stays private.
                _copy_permissions(path, file.fileno())
        os.replace(draft, path)
    except OSError as error:
        raise DataError(f"cannot write the file: {error.strerror or error}", path=path) from error
    finally:
        with suppress(OSError):
            os.remove(draft)


def _copy_permissions(path: str, draft: int) -> None:
    """The mode comes last, since with another group or ACL it would admit other users."""
    if not stat.S_ISREG((old := os.lstat(path)).st_mode):
        return
    if old.st_gid != os.fstat(draft).st_gid:
        os.fchown(draft, -1, old.st_gid)
    if _has_acl(path):
        os.setxattr(draft, _ACL, os.getxattr(path, _ACL))
    elif _has_acl(draft):  # The folder's default.
        os.removexattr(draft, _ACL)
    os.fchmod(draft, old.st_mode & 0o777)
    os.fchown(draft, old.st_uid, -1)  # Only root can give a file away.


def _has_acl(file: str | int) -> bool:
    with suppress(OSError):
        return _ACL in os.listxattr(file)
    return False
