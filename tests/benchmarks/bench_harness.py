"""What the harness adds to a scripted attempt, over starting its upstream and making the same calls on it.

The bare side is the proxy's own upstream client and nothing else: start, init, the state, the calls, the state,
teardown. The harness adds a ledger, the proxy with no guard or with all, the agent, the grade and the record.
"""

import statistics
import sys
import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from stategate.bench.agents.script import ScriptedAgent
from stategate.bench.attempting import Job, Setup, Try
from stategate.bench.attempts import attempt_line
from stategate.bench.worlds.forking import Forkers
from stategate.bench.worlds.world import open_worlds
from stategate.proxy import logs
from stategate.proxy.server import run_on_fastest_loop
from stategate.proxy.upstreams import Upstreams
from tests.bench.running.till import own_tasks

ROUNDS = int(sys.argv[1]) if sys.argv[1:] else 9


async def bare(task, forkers):
    settings = task.policy.upstreams["helpdesk"]
    if start := task.spec.upstreams.get("helpdesk"):
        settings = await forkers.forked(settings, start.preload)
    upstreams = Upstreams({"helpdesk": settings}, task.policy.limits)
    await upstreams.start()
    state = ("__reserved__geteffects", {})
    calls = [(step.tool, step.arguments) for step in task.spec.script if step.tool]
    for name, arguments in [("__reserved__init", {"config": {}}), state, *calls, state, ("__reserved__teardown", {})]:
        outcome = await upstreams["helpdesk"].request("tools/call", {"name": name, "arguments": arguments})
        assert not outcome.result["isError"]
    await upstreams.close()


async def harnessed(task, arm, worlds):
    making = Try(Setup(ScriptedAgent({})), Job(task, arm, 1))
    await making.make(worlds)
    assert b'"passed"' in attempt_line(making.record)


async def timed(work):
    """Seconds by the clock, and of this process's processor time."""
    started = time.perf_counter(), time.process_time()
    await work
    return time.perf_counter() - started[0], time.process_time() - started[1]


async def main():
    forked = own_tasks()["rest-of-a-refund"]
    spawned = replace(forked, spec=forked.spec.model_copy(update={"upstreams": {}}))
    with TemporaryDirectory() as folder:
        forkers = Forkers(Path(folder))
        async with open_worlds() as worlds:
            for label, task in (("a new process", spawned), ("a fork", forked)):
                rounds = [
                    [
                        await timed(bare(task, forkers)),
                        *[await timed(harnessed(task, a, worlds)) for a in ("none", "all")],
                    ]
                    for _ in range(ROUNDS + 1)
                ][1:]
                base, *arms = zip(*rounds, strict=True)
                clock = min(seconds for seconds, _ in base)
                print(f"{label}: the upstream's start and calls take {clock * 1000:.0f} ms (the best of {ROUNDS})")
                for arm, times in zip(("none", "all"), arms, strict=True):
                    added = statistics.median(cpu for _, cpu in times) - statistics.median(cpu for _, cpu in base)
                    by_clock = min(seconds for seconds, _ in times) / clock - 1
                    print(
                        f"  {arm}: adds {added * 1000:.0f} ms of processor time, {added / clock:.1%}; by the clock {by_clock:.1%}"
                    )
        await forkers.close()


if __name__ == "__main__":
    logs.configure("error")
    run_on_fastest_loop(main())
