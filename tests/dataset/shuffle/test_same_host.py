"""Shuffles in which trainers share memory."""

import fcntl
import gc
import os
import resource
import socket
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

import pytest
from cluster import TOKEN, await_mark, is_running, outcome_of, own_rank, wait_until
from injection import wrap
from samples import NO_TEXT, loaded, rows_of, shards, write_parts
from trial import COMMITTED

import fleetfeed as ff
from fleetfeed.client.control.neighbourhood import Neighbourhood
from fleetfeed.proto.handover_pb2 import Claim
from fleetfeed.server.data.supply import Supply
from fleetfeed.server.wire import local
from fleetfeed.server.wire.identity import Identity
from fleetfeed.server.wire.lanes import Attempt

SHARED, GRPC = {}, {"transport": "grpc"}
SAME_ON_ANY_TRANSPORT = "rows", "state", "instances_sent", "instances_received", "bytes_sent"


def shuffle_with(paths, epochs):
    """`epochs` has each rank's changes of settings before each shuffle."""
    fleet = ff.init()
    dataset, results = loaded([paths[own_rank()]], thread_num=2), []
    for changes in epochs:
        dataset.update_settings(**changes[own_rank()])
        report = asdict(dataset.global_shuffle(fleet, seed=7))
        state = dataset.state_dict(next(iter(dataset)))
        results.append({**report, "rows": rows_of(dataset), "state": state})
    return results


def test_the_transport_changes_nothing_but_how_rows_travel(cluster, tmp_path):
    paths, rows = write_parts(tmp_path, [900, 0, 301])
    auto = {"transport": "auto"}
    one_host, two_hosts = [auto] * 3, [auto, GRPC, auto]
    epochs = [one_host, one_host, two_hosts, one_host, [GRPC] * 3, one_host, two_hosts]
    changing = cluster.run(shuffle_with, 3, paths=paths, epochs=epochs)
    plain = cluster.run(shuffle_with, 3, paths=paths, epochs=[[GRPC] * 3] * len(epochs))
    for epoch, settings in enumerate(epochs):
        ours, theirs = ([ranks[epoch] for ranks in run] for run in (changing, plain))
        assert [each["rows"] for each in ours] == shards(rows, 7, epoch, 3)
        for key in SAME_ON_ANY_TRANSPORT:
            assert [each[key] for each in ours] == [each[key] for each in theirs]
        assert all(each["bytes_shared"] == 0 for each in theirs)
        if settings == one_host:
            assert all(each["bytes_shared"] == each["bytes_sent"] for each in ours)
            assert [each["messages_sent"] for each in ours] == [2, 2 * (epoch > 0), 2]
        elif settings == two_hosts:
            shares = [0 < each["bytes_shared"] < each["bytes_sent"] for each in ours]
            assert shares == [True, False, True]


def test_a_fleet_of_two_hosts_uses_memory_and_grpc(cluster, tmp_path, hosts):
    paths, rows = write_parts(tmp_path, [400, 300, 200, 100])
    arguments = {"paths": paths, "epochs": [[SHARED] * 4] * 2}
    settings = {"coordinator": "192.0.2.1:7000"}
    trainers = [
        cluster.start(shuffle_with, rank, 4, prefix=hosts[rank % 2], settings=settings, **arguments)
        for rank in range(4)
    ]
    for epoch, ranks in enumerate(zip(*(each.result() for each in trainers), strict=True)):
        assert [each["rows"] for each in ranks] == shards(rows, 7, epoch, 4)
        assert all(0 < each["bytes_shared"] < each["bytes_sent"] / 2 for each in ranks)


def bytes_shared_with(paths, cases):
    fleet, shared = ff.init(), []
    for variable, settings in cases:
        os.environ["FLEETFEED_TRANSPORT"] = variable
        try:
            shared.append(
                loaded([paths[own_rank()]], **settings).global_shuffle(fleet).bytes_shared > 0
            )
        except ff.ConfigError as error:
            shared.append(str(error))
    return shared


def test_which_settings_turn_sharing_off(cluster, tmp_path):
    cases = [
        ("", {}, True),
        ("grpc", {"transport": "auto"}, True),
        (" GRPC", {}, False),
        ("", {"fleet_send_batch_size": None}, True),
        ("", GRPC, False),
        ("", {"fleet_send_batch_size": 1024}, True),
        ("", {"fleet_send_batch_size": "auto"}, True),
        ("", {"fleet_send_sleep_seconds": 0}, True),
    ]
    paths, _ = write_parts(tmp_path, [40, 40])
    given = [*(case[:2] for case in cases), ("shm", {})]
    for *shared, refusal in cluster.run(bytes_shared_with, 2, paths=paths, cases=given):
        assert shared == [expected for *_, expected in cases]
        assert "FLEETFEED_TRANSPORT must be" in refusal


def shuffle_with_a_limit_on_files(paths):
    if own_rank() == 1:
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))
    return shuffle_with(paths, [[SHARED] * 3])[0]


def test_a_trainer_that_cannot_share_memory_gets_its_rows_by_grpc(cluster, tmp_path):
    paths, rows = write_parts(tmp_path, [90, 90, 90])
    results = cluster.run(shuffle_with_a_limit_on_files, 3, paths=paths)
    assert [each["rows"] for each in results] == shards(rows, 7, 0, 3)
    assert [each["bytes_shared"] > 0 for each in results] == [True, False, True]


def outlive_the_others(paths):
    fleet = ff.init()
    dataset = loaded([paths[own_rank()]])
    dataset.global_shuffle(fleet, seed=7)
    pids = fleet.util.all_gather(os.getpid())
    if own_rank() != 2:
        return None
    wait_until(lambda: not any(map(is_running, pids[:2])), "the others to end")
    return rows_of(dataset)


def test_a_trainer_that_ends_takes_no_rows_with_it(cluster, tmp_path):
    paths, rows = write_parts(tmp_path, [500, 500, 0])
    before = set(os.listdir("/dev/shm"))
    assert cluster.run(outlive_the_others, 3, paths=paths)[2] == shards(rows, 7, 0, 3)[2]
    assert not {name for name in set(os.listdir("/dev/shm")) - before if "fleetfeed" in name}


def memory_files():
    """The size of each that this process has open or mapped, by inode."""
    sizes = {}
    for path in Path("/proc/self/fd").iterdir():
        with suppress(FileNotFoundError):  # Another thread has closed it.
            if "fleetfeed-rows" in os.readlink(path):
                sizes[path.stat().st_ino] = path.stat().st_size
    maps = Path("/proc/self/maps").read_text().splitlines()
    return {int(line.split()[4]): None for line in maps if "fleetfeed-rows" in line} | sizes


def shuffle_within_a_tight_limit(path, row_bytes):
    fleet = ff.init()
    settings = {"use_var": [ff.Slot("a", "float32")], "memory_limit": int(1.2 * row_bytes)}
    dataset, held = loaded([path], **settings, **NO_TEXT), []
    for _ in range(3):
        dataset.global_shuffle(fleet)
        wait_until(lambda: len(memory_files()) == 2, "the directories to be closed")
        held.append(sorted(memory_files().items()))
    dataset.update_settings(transport="grpc")
    refusal = outcome_of(lambda: dataset.global_shuffle(fleet))["message"]
    dataset.release_memory()
    return held, refusal, memory_files()


def test_rows_exist_once_on_a_host_and_go_with_the_last_reader(cluster, tmp_path):
    row_bytes = 4_000_000
    trainers = []
    for rank in range(2):
        (path := tmp_path / f"part-{rank}").write_text(f"1000{' 0.5' * 1000}\n" * 1000)
        arguments = {"path": str(path), "row_bytes": row_bytes}
        trainers.append(cluster.start(shuffle_within_a_tight_limit, rank, 2, **arguments))
    results = [trainer.result() for trainer in trainers]
    files = results[0][0][0]
    for held, refusal, left in results:
        assert (held, left) == ([files] * 3, {})
        assert "more bytes of memory" in refusal


def release_while_preparing(paths):
    gc.disable()
    fleet = ff.init()
    dataset = loaded([paths[own_rank()]])
    dataset.global_shuffle(fleet)
    if own_rank() == 0:  # Alone, so that it cannot finish.
        dataset.prepare_shuffle(fleet)
    dataset.release_memory()
    wait_until(lambda: not memory_files(), "the rows to be freed", 20)
    fleet.barrier_worker()


def test_a_cancelled_preparation_keeps_no_rows(cluster, tmp_path):
    cluster.run(release_while_preparing, 2, paths=write_parts(tmp_path, [50, 50])[0])


def spoil_the_offer(paths, how):
    @wrap(Supply, "parcel")
    def parcel(original, self, recipient, place):
        whole = original(self, recipient, place)
        if (own_rank(), recipient) != (1, 2) or spoilt:
            return whole
        spoilt.append(None)
        return whole._replace(files=spoil(whole.files, how))

    spoilt, fleet = [], ff.init()
    dataset = loaded([paths[own_rank()]])
    outcome = outcome_of(lambda: dataset.global_shuffle(fleet, seed=7))
    kept = rows_of(dataset)
    dataset.global_shuffle(fleet, seed=7)
    return outcome["message"], outcome["ranks"], kept, rows_of(dataset)


def spoil(files, how):
    contents = [bytearray(os.pread(each.fileno(), 1 << 20, 0)) for each in files]
    directory, rows = contents
    if how == "rows":
        rows[:] = b"\xff" * len(rows)
    elif how == "references":
        directory[48:] = b"\x01" * (len(directory) - 48)
    elif how == "directory":
        directory[:24] = b"\x7f" * 24
    copies = [open(os.memfd_create("spoilt", os.MFD_ALLOW_SEALING), "wb", 0) for _ in files]  # noqa: SIM115
    seals = fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_GROW | fcntl.F_SEAL_WRITE * (how != "seals")
    for copy, content in zip(copies, contents, strict=True):
        copy.write(content)
        fcntl.fcntl(copy, fcntl.F_ADD_SEALS, seals)
    return copies


@pytest.mark.skipif(not hasattr(os, "memfd_create"), reason="conda's Pythons lack memory files")
@pytest.mark.parametrize(
    ("how", "words"),
    [
        ("seals", "a file is not sealed"),
        ("rows", "a row has impossible value widths"),
        ("references", "a row lies outside the files"),
        ("directory", "a directory is cut short"),
    ],
)
def test_row_09_and_23_spoilt_files_abort_and_the_next_shuffle_succeeds(
    cluster, tmp_path, how, words
):
    paths, rows = write_parts(tmp_path, [60, 60, 60])
    results = cluster.run(spoil_the_offer, 3, paths=paths, how=how)
    for rank, (message, ranks, kept, after) in enumerate(results):
        assert f"rank 2 refused the rows of rank 1: {words}" in message
        assert (ranks, kept) == ([1, 2], rows[60 * rank :][:60])
        assert after == shards(rows, 7, 0, 3)[rank]


@pytest.fixture
def shared_trial(trial, monkeypatch):
    monkeypatch.setenv("FLEETFEED_TRANSPORT", "auto")
    return trial


def files_given_for(message, rank):
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as connection:
        connection.settimeout(30)
        connection.connect(local.abstract_address(await_mark(f"node-{rank}")["handover_socket"]))
        connection.send(message)
        descriptors = socket.recv_fds(connection, local.MAX_CLAIM_BYTES, local.MAX_FILES)[1]
    for each in descriptors:
        os.close(each)
    return len(descriptors)


def test_row_12_and_22_only_a_member_in_this_attempt_gets_files(shared_trial):
    def claim(job=None, token=TOKEN, to=0, attempt=2):
        identity = Identity(1, 3)
        identity.job = job or await_mark("node-0")["job"]
        return local.Claims(identity, token).make(to, Attempt(attempt))

    shared_trial.start({1: {"point": "collect"}})
    shared_trial.reached("voted", 0)
    strangers = [claim(job="older"), claim(token=None), claim(to=2), claim(attempt=1), b"\xff" * 9]
    strangers.append(Claim(rank=1, attempt=2).SerializeToString())
    assert [files_given_for(each, 0) for each in strangers] == [0] * len(strangers)
    assert files_given_for(claim(), 0) == 2
    shared_trial.release("collect", 1)
    assert shared_trial.states() == [COMMITTED] * 3
    shared_trial.assert_quiet_exits()


def test_another_user_is_no_neighbour():
    if os.geteuid() != 0:
        pytest.skip("only root can act as another user")
    with local.local_socket() as listener, local.local_socket() as connection:
        listener.bind("")
        os.seteuid(65534)
        try:
            listener.listen()
        finally:
            os.seteuid(0)
        name = listener.getsockname()[1:].decode()
        assert Neighbourhood({1: name}).ranks == []
        listener.listen()
        connection.connect(listener.getsockname())
        assert local.is_same_user(connection)


def test_row_02_a_peer_is_killed_with_its_files_on_offer(shared_trial):
    shared_trial.start({1: {"point": "collect"}})
    shared_trial.reached("voted", 0, 2)
    shared_trial.assert_aborted([0, 2], [1], "is dead", since=shared_trial.kill(1), within=5)


def test_row_10_a_stuck_neighbour_is_named(shared_trial):
    shared_trial.start({2: {"point": "inbox"}}, settings={"timeout": 2, "join_timeout": 60})
    shared_trial.assert_aborted([0, 1], [2], "and rank 2 within the timeout of 2 s")


def test_row_11_late_neighbours_are_waited_for_one_after_another(shared_trial):
    shared_trial.start({0: {"point": "inbox"}, 2: {"point": "inbox"}})
    for late in 0, 2:
        shared_trial.reached(f"waiting-for-{late}", 1)
        shared_trial.release("inbox", late)
    assert shared_trial.states() == [COMMITTED] * 3


def sample_after_a_shuffle(paths, tree, settings_of_dataset):
    fleet = ff.init()
    slots = [ff.Slot("label", "int64", shape=[1]), ff.Slot("item", "int64")]
    dataset = loaded([paths[own_rank()]], use_var=slots, **NO_TEXT, **settings_of_dataset)
    dataset.global_shuffle(fleet, seed=7)
    dataset.tdm_sample("items", tree, [1, 2], 1, seed=3, id_slot="item")
    dataset.global_shuffle(fleet)
    return rows_of(dataset)


def test_samples_of_shared_rows_are_those_of_copied_rows(cluster, tmp_path):
    ff.write_tdm_tree(tree := str(tmp_path / "tree"), range(100, 140))
    paths = [str(tmp_path / f"part-{rank}") for rank in range(2)]
    for rank, path in enumerate(paths):
        Path(path).write_text("".join(f"1 1 1 {item}\n" for item in range(100 + rank, 140, 2)))
    shared, copied = (
        cluster.run(sample_after_a_shuffle, 2, paths=paths, tree=tree, settings_of_dataset=each)
        for each in (SHARED, GRPC)
    )
    assert shared == copied
    assert len(shared[0]) > 100
