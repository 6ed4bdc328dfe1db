"""The command that fetches a file from HDFS or AFS."""

import os

from fleetfeed.dataset.io.pipe import Command, shell_command
from fleetfeed.dataset.settings import Settings


def download_command(path: str, settings: Settings) -> Command | None:
    """None for a local file. The path is always an argument, and never part of a script."""
    if not path.startswith(("hdfs:", "afs:")):
        return None
    # `cat`, which is Paddle's default, could never read such a path.
    if settings.download_cmd.strip() not in ("", "cat"):
        return shell_command("download_cmd", settings.download_cmd, path)
    home = os.environ.get("HADOOP_HOME")
    arguments = [os.path.join(home, "bin", "hadoop") if home else "hadoop", "fs"]
    if settings.fs_name:
        arguments += ["-D", f"fs.default.name={settings.fs_name}"]
    if settings.fs_ugi:
        arguments += ["-D", f"hadoop.job.ugi={settings.fs_ugi}"]
    arguments += ["-Ddfs.client.block.write.retries=15", "-Ddfs.rpc.timeout=500000"]
    arguments += ["-text" if path.endswith(".gz") else "-cat", path]
    return Command(arguments[0], arguments, secret=settings.fs_ugi)
