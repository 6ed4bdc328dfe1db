"""Connections that break, and messages that go astray. The rows are those of docs/faults.md."""

import grpc
import pytest
import switch
from cluster import TOKEN, await_mark, is_marked, own_rank, wait_until
from injection import inject
from trial import COMMITTED

import fleetfeed as ff
from fleetfeed.proto import coordinator_pb2, peer_pb2
from fleetfeed.proto.common_pb2 import Envelope, Fault
from fleetfeed.proto.coordinator_pb2_grpc import CoordinatorStub
from fleetfeed.proto.peer_pb2_grpc import PeerStub
from fleetfeed.server.wire import authority

# The barrier before it is call 1.
SHUFFLE_CALL = 2
RIGHT_TOKEN = [("fleetfeed-token-bin", TOKEN.encode())]


def channel_to(rank):
    address, options = await_mark(f"node-{rank}")["address"], [("grpc.enable_http_proxy", 0)]
    if not switch.is_on():
        return grpc.insecure_channel(address, options)
    tls = authority.tls_from(TOKEN.encode())
    credentials = grpc.ssl_channel_credentials(tls.authority, tls.key, tls.certificate)
    return grpc.secure_channel(
        address, credentials, [*options, ("grpc.default_authority", tls.name)]
    )


def status_of(method, request, metadata=RIGHT_TOKEN):
    with pytest.raises(grpc.RpcError) as raised:
        method(request, metadata=metadata, timeout=30)
    return raised.value.code()


def fetch_on(channel):
    return lambda asks, **options: list(PeerStub(channel).Fetch(asks, **options))


def test_row_06_the_decision_is_lost_and_rank_0_finishes_first(trial, proxy):
    link = proxy()
    trial.start({0: {"point": "vote"}, 2: {"routes": {0: link.address}}})
    trial.reached("voted", 1, 2)
    link.swallow_replies = True
    trial.release("vote", 0)
    trial.assert_quiet_exits(1)
    wait_until(lambda: link.swallowed, "the decision to be lost")
    assert trial.state(0) == COMMITTED
    assert not is_marked("outcome-2")
    link.reset()
    link.swallow_replies = False
    assert trial.states() == [COMMITTED] * 3
    trial.assert_quiet_exits()


def test_row_08_resets_throughout_the_transfer(trial, proxy):
    links = [proxy(reset_every=6000) for _ in range(3)]
    routes = {0: {1: links[0].address}, 1: {0: links[1].address}, 2: {1: links[2].address}}
    trial.start({rank: {"routes": routes[rank]} for rank in routes})
    assert trial.states() == [COMMITTED] * 3
    assert all(link.resets >= 1 for link in links)
    trial.assert_quiet_exits()


def test_row_08_a_reset_after_the_last_chunk_was_sent(trial, proxy):
    link = proxy()
    trial.start({1: {"point": "transfer"}, 2: {"routes": {1: link.address}}})
    trial.reached("transfer", 1)
    trial.reached("receiving-from-1", 2)
    link.swallow_replies = True
    trial.release("transfer", 1)
    trial.reached("voted", 1)
    wait_until(lambda: link.swallowed, "the chunks to be lost")
    link.reset()
    link.swallow_replies = False
    assert trial.states() == [COMMITTED] * 3


def reduce_often(routes):
    inject(routes=routes if own_rank() == 1 else None)
    util, totals = ff.init().util, []
    for step in range(150):
        totals.append(util.all_reduce(step * 10 ** own_rank()))
        util.barrier()
    return totals


def test_row_08_a_retried_collective_counts_once(cluster, proxy):
    link = proxy(reset_every=6000)
    results = cluster.run(reduce_often, 3, routes={0: link.address})
    assert results == [[111 * step for step in range(150)]] * 3
    assert link.resets >= 5


def test_row_08_a_repeated_chunk_is_dropped(trial):
    trial.start({1: {"tamper": "repeat"}})
    assert trial.states() == [COMMITTED] * 3
    assert is_marked("tampered")


@pytest.mark.parametrize(
    ("tamper", "words"),
    [
        ("repeat differently", "refused the rows of rank 1: a chunk came twice"),
        ("lose", "refused the rows of rank 1: a chunk is missing"),
        ("forge", "refused the rows of rank 1: a row has impossible value widths"),
    ],
)
def test_row_09_and_23_a_spoilt_stream_aborts_and_the_next_shuffle_succeeds(trial, tamper, words):
    trial.start({1: {"tamper": tamper}}, then="again")
    trial.assert_aborted([0, 1, 2], [1, 2], words)
    assert trial.states(attempt="second") == [COMMITTED] * 3
    trial.assert_quiet_exits()


def test_row_09_a_bit_flipped_on_the_way_is_sent_again(trial, proxy):
    link = proxy(flip_at=7000)
    trial.start(
        {2: {"routes": {1: link.address}}}, dataset_settings={"fleet_send_batch_size": 1024}
    )
    assert trial.states() == [COMMITTED] * 3
    assert link.flips == 1


def test_row_09_a_link_that_damages_everything(trial):
    trial.start({1: {"tamper": "damage always"}}, settings={"liveness_timeout": 3})
    trial.assert_aborted([0, 1, 2], [1, 2], "a chunk was damaged")


def test_row_09_one_link_is_dead_and_then_mended(trial, proxy):
    link = proxy()
    link.refusing = True
    trial.start({2: {"routes": {1: link.address}}}, then="again", settings={"liveness_timeout": 3})
    trial.assert_aborted([0, 1, 2], [1, 2], "rank 2 cannot fetch its rows from rank 1")
    link.refusing = False
    assert trial.states(attempt="second") == [COMMITTED] * 3


def test_row_11_early_asks_wait_for_their_sender(trial):
    trial.start({2: {"point": "inbox"}})
    trial.reached("inbox", 2)
    trial.reached("early-from-0", 2)
    trial.reached("early-from-1", 2)
    trial.release("inbox", 2)
    assert trial.states() == [COMMITTED] * 3


def test_row_12_an_older_job_or_attempt_is_refused(trial):
    trial.start({1: {"point": "transfer"}})
    trial.reached("receiving-from-1", 2)
    job = await_mark("node-0")["job"]
    denied, over = grpc.StatusCode.PERMISSION_DENIED, grpc.StatusCode.ABORTED
    with channel_to(2) as channel:
        for envelope, code in [
            (Envelope(job="older", sender=1, recipient=2, call=SHUFFLE_CALL), denied),
            (Envelope(job=job, sender=1, recipient=0, call=SHUFFLE_CALL), denied),
            (Envelope(job=job, sender=1, recipient=2, call=SHUFFLE_CALL - 1), over),
        ]:
            assert status_of(fetch_on(channel), iter([peer_pb2.Ask(envelope=envelope)])) == code
        envelope = Envelope(job=job, sender=1, recipient=2, call=SHUFFLE_CALL)
        for beyond in {"offset": 2**40}, {"place": 2**63}:
            asks = iter([peer_pb2.Ask(envelope=envelope, **beyond)])
            assert status_of(fetch_on(channel), asks) == grpc.StatusCode.INVALID_ARGUMENT
    with channel_to(0) as channel:
        abort = coordinator_pb2.AbortRequest(
            envelope=Envelope(job="older", sender=1, call=SHUFFLE_CALL), fault=Fault(message="no")
        )
        assert status_of(CoordinatorStub(channel).Abort, abort) == denied
    trial.release("transfer", 1)
    assert trial.states() == [COMMITTED] * 3


def job_id():
    with ff.init() as fleet:
        return fleet._grpc._node.identity.job


def test_row_12_each_launch_has_a_fresh_id(cluster):
    first, second = (set(cluster.run(job_id, 3)) for _ in range(2))
    assert (len(first), len(second), len(first | second)) == (1, 1, 2)


def test_row_22_every_method_needs_the_token(trial):
    trial.start({1: {"point": "transfer"}})
    trial.reached("receiving-from-1", 0)
    # With the token, these would end the shuffle, or get its rows.
    envelope = Envelope(job=await_mark("node-0")["job"], sender=1, call=SHUFFLE_CALL)
    requests = {
        "Abort": coordinator_pb2.AbortRequest(envelope=envelope, fault=Fault(message="no")),
        "Fetch": peer_pb2.Ask(envelope=envelope),
    }
    tried = []
    with channel_to(0) as channel:
        for module in coordinator_pb2, peer_pb2:
            (service,) = module.DESCRIPTOR.services_by_name.values()
            for method in service.methods:
                call = channel.unary_unary(f"/{service.full_name}/{method.name}")
                request = requests.get(method.name, envelope).SerializeToString()
                for token in None, b"", TOKEN[:-1].encode(), TOKEN.encode() + b"x":
                    metadata = [] if token is None else [("fleetfeed-token-bin", token)]
                    assert status_of(call, request, metadata) == grpc.StatusCode.UNAUTHENTICATED
                tried.append(method.name)
    assert {"Join", "Contribute", "Watch", *requests} <= set(tried)
    trial.release("transfer", 1)
    assert trial.states() == [COMMITTED] * 3
    trial.assert_quiet_exits()


def test_an_oversize_message_is_refused(trial):
    trial.start({1: {"point": "transfer"}})
    trial.reached("transfer", 1)
    with channel_to(2) as channel:
        # Only a message that is read at all gets as far as the check of its envelope.
        for size, code in [(64, "PERMISSION_DENIED"), (66, "RESOURCE_EXHAUSTED")]:
            asks = iter([peer_pb2.Ask(envelope=Envelope(job="x" * (size << 20)))])
            assert status_of(fetch_on(channel), asks).name == code
    trial.release("transfer", 1)
    assert trial.states() == [COMMITTED] * 3
