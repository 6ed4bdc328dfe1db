import fcntl
import os
import pty
import re
import signal
import struct
import subprocess
import sys
import termios
from contextlib import suppress
from textwrap import dedent

import pytest
from cluster import DEADLINE, is_running

COMMAND = [sys.executable, "-m", "fleetfeed"]


@pytest.fixture
def launch(tmp_path):
    started = []

    def start(count, code, *arguments, stderr=subprocess.PIPE):
        script = tmp_path / "my $script.py"
        script.write_text("import os, signal, sys, fleetfeed as ff\n" + dedent(code))
        command = [*COMMAND, "launch", "-n", str(count), script, *arguments]
        started.append(subprocess.Popen(command, stdout=subprocess.PIPE, stderr=stderr, text=True))
        return started[-1]

    yield start
    for launcher in started:
        launcher.terminate()
        launcher.wait(DEADLINE)


def test_output_is_prefixed_and_arguments_stay_text(launch):
    code = """
        fleet = ff.init()
        print(fleet.util.all_reduce(1), sys.argv[1:])
        sys.stderr.write("two\\nlines")
    """
    arguments = ["-n", "--help", "--", "$HOME; x"]
    launcher = launch(3, code, *arguments)
    out, err = launcher.communicate(timeout=DEADLINE)
    assert launcher.returncode == 0
    assert sorted(out.splitlines()) == [f"[{rank}] 3 {arguments}" for rank in range(3)]
    assert sorted(err.splitlines()) == [f"[{r}] {w}" for r in range(3) for w in ("lines", "two")]


def test_each_launch_has_its_own_token_and_port(launch):
    code = (
        "print(os.environ['FLEETFEED_TOKEN'], os.environ['FLEETFEED_COORDINATOR']); signal.pause()"
    )
    first, second = (
        launcher.stdout.readline().split() for launcher in [launch(1, code), launch(1, code)]
    )
    assert first[1] != second[1]
    assert first[2] != second[2]


def test_a_failure_stops_the_rest(launch):
    code = """
        fleet = ff.init()
        print(os.getpid())
        fleet.barrier_worker()
        if fleet.worker_index() == 1:
            sys.exit(3)
        signal.pause()
    """
    launcher = launch(3, code)
    out, err = launcher.communicate(timeout=DEADLINE)
    assert launcher.returncode == 3
    assert "rank 1 exited with status 3; stopping the others" in err
    assert [is_running(int(line.split()[1])) for line in out.splitlines()] == [False] * 3


def test_ctrl_c_reaches_every_trainer(launch):
    code = """
        import time
        try:
            print("ready")
            time.sleep(600)
        except KeyboardInterrupt:
            print("interrupted")
    """
    launcher = launch(2, code)
    assert all("ready" in launcher.stdout.readline() for _ in range(2))
    launcher.send_signal(signal.SIGINT)
    out, _ = launcher.communicate(timeout=DEADLINE)
    assert sorted(out.splitlines()) == ["[0] interrupted", "[1] interrupted"]
    assert launcher.returncode == 130


SLOW_WORK = """
    fleet = ff.init()
    ds = ff.InMemoryDataset()
    slow = "for i in 1 2 3 4 5; do yes 1 5 | head -n 6; sleep 0.3; done"
    ds.init(use_var=[ff.Slot("a", "int64")], pipe_command=slow)
    ds.update_settings(transport="grpc", fleet_send_batch_size=1, fleet_send_sleep_seconds=0.1)
    ds.set_filelist(fleet.util.get_file_shard([sys.argv[0], os.devnull]))
    ds.load_into_memory()
    ds.global_shuffle(fleet, seed=1)
"""


def test_progress_bars_show_on_a_terminal_for_rank_0_only(launch):
    screen, terminal = pty.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 24, 100, 0, 0))
    watched, piped = launch(2, SLOW_WORK, stderr=terminal), launch(2, SLOW_WORK)
    os.close(terminal)
    shown = b""
    with open(screen, "rb", buffering=0) as file, suppress(OSError):
        while text := file.read(4096):
            shown += text
    assert set(re.findall(rb"\[(\d)\] (\w+):", shown)) == {(b"0", b"load"), (b"0", b"shuffle")}
    assert piped.communicate(timeout=DEADLINE) == ("", "")
    assert (watched.wait(DEADLINE), piped.returncode) == (0, 0)


def test_the_demo(tmp_path):
    out = subprocess.check_output([*COMMAND, "demo", "--rows", "6002"], text=True, cwd=tmp_path)
    table = re.findall(r"^\[0\] +\d +([\d,]+) +([\d.]+)% +\d+ +([\d,]+) +([\d.]+)%", out, re.M)
    before, mix_before, after, mix_after = zip(*table, strict=True)
    assert (before, after) == (("3,201", "1,601", "800", "400"), ("1,501",) * 2 + ("1,500",) * 2)
    assert (mix_before[0], mix_before[-1]) == ("0.0", "100.0")
    assert all(20 < float(mix) < 30 for mix in mix_after)
    assert re.search(r"checksum +(\w{16}) before, \1 after: identical", out)
