"""Replays imported ThinkingBox tasks through the proxy, and holds each verdict against the server's own hash.

    python -m tests.benchmarks.thinkingbox_replay FOLDER

Each task is played twice: its right calls, and those less one write, picked by the task's name.
"""

import asyncio
import random
import sys
from collections import Counter
from dataclasses import replace
from typing import NamedTuple

from stategate.bench.tasks import load_tasks
from stategate.bench.worlds.counting import is_write
from stategate.bench.worlds.world import open_worlds
from stategate.proxy.telemetry import logs

AT_ONCE = 2
# Not `surface`: it refuses two right calls of one task, which have arguments that their tools do not declare.
ARM = "retry+rules+approvals+verify"


class Played(NamedTuple):
    verdict: str
    by_hash: str
    replies: list


def right_calls(task):
    return [(step.tool, step.arguments) for step in task.spec.script]


def less_a_write(task):
    """None if it has no write."""
    calls = right_calls(task)
    writes = [at for at, call in enumerate(calls) if is_write(task.workflow, *call, None)]
    if not writes:
        return None
    del calls[random.Random(task.name).choice(writes)]
    return calls


async def play(worlds, task, calls):
    """The server is told the right calls, as an imported task's never is, so that it gives its own grade."""
    golden = {"tool_interactions": [{"tool": tool, "parameters": arguments} for tool, arguments in right_calls(task)]}
    spec = task.spec.model_copy(update={"init": task.spec.init | {"golden_test_case": golden}})
    async with worlds.open(replace(task, spec=spec), ARM) as world:
        replies = [await world.call(*call) for call in calls]
        ending = await world.finish()
    [effects] = ending.effects.values()
    by_hash = "passed" if effects["result_db_hash"] == effects["golden_db_hash"] else "failed"
    return Played(ending.verdict.verdict, by_hash, replies)


async def measure(tasks):
    counts, statuses, left = Counter(), Counter(), iter(tasks)

    async def work(worlds):
        for task in left:
            for variant, calls in (("right calls", right_calls(task)), ("less a write", less_a_write(task))):
                if calls is None:
                    continue
                played = await play(worlds, task, calls)
                counts[variant, played.verdict, played.by_hash] += 1
                if variant == "right calls":
                    statuses.update(reply.status for reply in played.replies)
                odd = [f"{each.tool}: {each.status}" for each in played.replies if each.status != "ok"]
                print(task.name, variant, played.verdict, played.by_hash, *odd, sep="; ", file=sys.stderr, flush=True)

    async with open_worlds() as worlds:
        await asyncio.gather(*(work(worlds) for _ in range(AT_ONCE)))
    for (variant, verdict, by_hash), count in sorted(counts.items(), reverse=True):
        print(f"{variant}: {count} {verdict}, and {by_hash} by their hash")
    print(f"replies to the right calls: {dict(statuses)}")
    agrees = all(verdict == by_hash for _, verdict, by_hash in counts)
    return agrees and counts["right calls", "passed", "passed"] == len(tasks)


if __name__ == "__main__":
    logs.configure("error")
    sys.exit(not asyncio.run(measure(load_tasks(sys.argv[1:]))))
