"""Keeps zlib working beside Paddle 2.

Its library exports an older zlib of its own. If it is what first loads the system's, the two are
mixed, and the next use ends the process: importing gRPC, or reading a compressed file.
"""

import os
import sys
import zlib  # In time, this is all that is needed.


def mend() -> None:
    """Where Paddle 2 came first, loads zlib and its module again, bound only to each other."""
    is_at_risk = getattr(sys.modules.get("paddle"), "__version__", "").startswith("2.")
    if not is_at_risk or not hasattr(zlib, "__file__"):  # A built-in one came with Python itself.
        return
    import ctypes
    from importlib.machinery import ExtensionFileLoader, ModuleSpec

    with open("/proc/self/maps", errors="surrogateescape") as maps:
        libraries = {line[line.index("/") :].rstrip() for line in maps if "/libz.so" in line}
    for library in libraries:
        ctypes.CDLL(_copy_of(library), os.RTLD_GLOBAL)
    loader = ExtensionFileLoader("zlib", _copy_of(zlib.__file__))
    fresh = loader.create_module(ModuleSpec("zlib", loader, origin=loader.path))
    loader.exec_module(fresh)
    vars(zlib).update({name: each for name, each in vars(fresh).items() if name[:2] != "__"})


def _copy_of(path: str) -> str:
    """The same file would not be loaded twice. The copy stays open, so its name is never reused."""
    copy = os.memfd_create(os.path.basename(path))
    with open(path, "rb") as original, open(copy, "wb", closefd=False) as file:
        file.write(original.read())
    return f"/proc/self/fd/{copy}"
