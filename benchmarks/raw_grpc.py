"""Two trainers stream bare bytes to each other by gRPC: python raw_grpc.py MESSAGE_BYTES"""

import asyncio
import json
import sys
import time
from collections.abc import AsyncIterator

import grpc

import fleetfeed as ff

BYTES_EACH_WAY = 300_000_000


async def count(messages: AsyncIterator[bytes], context: object) -> bytes:
    return str(sum([len(message) async for message in messages])).encode()


async def exchange(fleet: ff.Fleet, message: bytes) -> float:
    server = grpc.aio.server()
    methods = {"Count": grpc.stream_unary_rpc_method_handler(count)}
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("Raw", methods)])
    port = server.add_insecure_port("127.0.0.1:0")
    await server.start()
    ports = await asyncio.to_thread(fleet.util.all_gather, port)
    address = f"127.0.0.1:{ports[1 - fleet.worker_index()]}"
    async with grpc.aio.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
        messages, started = BYTES_EACH_WAY // len(message), time.perf_counter()
        stream = channel.stream_unary("/Raw/Count")()
        for _ in range(messages):
            await stream.write(message)
        await stream.done_writing()
        if int(await stream) != messages * len(message):
            sys.exit("bytes were lost")
        seconds = await asyncio.to_thread(
            fleet.util.all_reduce, time.perf_counter() - started, "max"
        )
    await server.stop(None)
    return 2 * messages * len(message) / seconds


if __name__ == "__main__":
    with ff.init() as fleet:
        # On fleetfeed's loop, since gRPC supports one loop in a process.
        running = fleet._grpc._loop.submit(exchange(fleet, bytes(int(sys.argv[1]))))
        print(json.dumps({"bytes_per_second": running.result()}))
