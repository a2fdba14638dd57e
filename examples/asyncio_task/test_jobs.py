"""The first test leaves its worker running, which takes the job that the second waits for."""

import asyncio

jobs = asyncio.Queue()


async def worker():
    while True:
        await jobs.get()
        jobs.task_done()


async def test_worker():
    task = asyncio.create_task(worker())
    await jobs.put("resize")
    await jobs.join()
    assert not task.done()


async def test_queue():
    await jobs.put("upload")
    await asyncio.sleep(0)
    assert await jobs.get() == "upload"
