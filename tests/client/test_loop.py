"""The event loop, in a process of its own, since gRPC never leaves one."""

import asyncio
import threading

import pytest

from fleetfeed.client.control.loop import BackgroundLoop


def stop_after_an_interrupted_submission():
    loop, submit = BackgroundLoop(), asyncio.run_coroutine_threadsafe
    began, ended, never = threading.Event(), threading.Event(), asyncio.Event()

    async def wait():
        began.set()
        try:
            await never.wait()
        finally:
            ended.set()

    def interrupted(*arguments):
        submit(*arguments)
        raise KeyboardInterrupt

    asyncio.run_coroutine_threadsafe = interrupted
    with pytest.raises(KeyboardInterrupt):
        loop.submit(wait())
    asyncio.run_coroutine_threadsafe = submit
    assert began.wait(30)
    loop.stop(asyncio.sleep(0), 30)
    return ended.wait(30)


def test_stopping_cancels_a_task_whose_submission_was_interrupted(cluster):
    assert cluster.run(stop_after_an_interrupted_submission, 1) == [True]
