"""Writing a file that is either whole or absent."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

from fleetfeed.errors import DataError


@contextmanager
def written_whole(path: str) -> Iterator[BinaryIO]:
    folder, name = os.path.split(path)
    draft = os.path.join(folder, f".{name}.{secrets.token_hex(4)}")
    try:
        with open(draft, "xb") as file:
            yield file
        os.replace(draft, path)
    except OSError as error:
        raise DataError(f"cannot write the file: {error.strerror or error}", path=path) from error
    finally:
        with suppress(OSError):
            os.remove(draft)
