import asyncio
import inspect
import time


async def eventually(condition, seconds=20):
    """The condition's first true value. It may be a coroutine function."""
    deadline = time.monotonic() + seconds
    while True:
        value = condition()
        if inspect.isawaitable(value):
            value = await value
        if value:
            return value
        assert time.monotonic() < deadline, f"still false after {seconds} s: {inspect.getsource(condition).strip()}"
        await asyncio.sleep(0.02)
