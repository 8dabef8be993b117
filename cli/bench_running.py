"""`stategate bench run`: the run itself, its progress bar and its last words."""

import argparse
import shlex
from collections.abc import Sequence
from contextlib import AsyncExitStack

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from ..approvals.plain_text import visible
from ..bench.attempting import Job
from ..bench.attempts import Attempt
from ..bench.attempts_file import AttemptsFile, open_attempts
from ..bench.outages import CannotRun
from ..bench.runner import Runner, plan
from .bench_files import warn
from .bench_setup import arms_of, clients_in, setup_of, tasks_of
from .printing import print_table
from .proxy_setup import run_proxy
from .shared import NOT_VERIFIED, SUCCESS, CommandError, print_json

_COLUMNS = ("passed", "failed", "not_verified", "system_error")


def run(arguments: argparse.Namespace) -> int:
    try:
        return run_proxy(_run(arguments), "error")
    except CannotRun as error:
        raise CommandError(visible(str(error), keep="\n")) from None
    except KeyboardInterrupt:
        warn(f"Stopped. What was finished is in {arguments.out}; the same command goes on from there.")
        raise


async def _run(arguments: argparse.Namespace) -> int:
    arms, tasks = arms_of(arguments.arms), tasks_of(arguments)
    async with AsyncExitStack() as stack:
        setup = setup_of(arguments, tasks, clients_in(stack, arguments))
        if setup.judge is None and (asking := sum(bool(task.spec.questions) for task in tasks)):
            warn(f"With no --judge-model, tasks that have questions ({asking}) are at best not_verified.")
        jobs = plan(tasks, arms, arguments.repeat, arguments.shard)
        file = stack.enter_context(open_attempts(arguments.out, setup, jobs))
        done = len(jobs) - len(file.left_of(jobs))
        warn(f"{len(jobs)} attempts" + (f", of which {arguments.out} has {done} already." if done else "."))
        runner = Runner(setup, file, arguments.concurrency, arguments.max_cost)
        await _with_progress(runner, jobs, done)
    _print_verdicts(arguments, file, jobs, arms)
    if not arguments.json:
        print(f"\nAgent: {visible(setup.agent.description)}.\nConditions: {visible(setup.conditions)}.")
        print(f"For more: stategate bench report {shlex.quote(str(arguments.out))}")
    if left := len(file.left_of(jobs)):
        why = visible(runner.stopped_because or "they met system errors")
        warn(f"{left} of {len(jobs)} attempts have no grade, since {why}")
        warn("The same command tries them again.")
    return NOT_VERIFIED if left else SUCCESS


async def _with_progress(runner: Runner, jobs: Sequence[Job], done: int) -> None:
    console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
    columns = (BarColumn(), MofNCompleteColumn(), TimeRemainingColumn(), TextColumn("{task.description}"))
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
        bar = progress.add_task("", total=len(jobs), completed=done)

        def show(attempt: Attempt, is_last: bool) -> None:
            nonlocal done
            done += is_last
            spent = f"spent {runner.file.spent:.2f}" if runner.file.spent else ""
            progress.update(bar, completed=done, description=spent)
            if attempt.error is not None:
                console.print(visible(f"system error in {attempt.task} ({attempt.arm}): {attempt.error}"))
            if not console.is_terminal and is_last and done * 10 // len(jobs) > (done - 1) * 10 // len(jobs):
                console.print(f"{done}/{len(jobs)} {spent}".strip())

        runner.on_try = show
        await runner.run(jobs)


def _print_verdicts(arguments: argparse.Namespace, file: AttemptsFile, jobs: Sequence[Job], arms: list[str]) -> None:
    counted = {arm: file.verdicts_of(job for job in jobs if job.arm == arm) for arm in arms}
    if arguments.json:
        for arm, verdicts in counted.items():
            print_json({"arm": arm, "planned": verdicts.total(), **{name: verdicts[name] for name in _COLUMNS}})
    else:
        rows = [[arm, *(str(verdicts[name]) for name in _COLUMNS)] for arm, verdicts in counted.items()]
        print_table(["ARM", *(name.upper().replace("_", " ") for name in _COLUMNS)], rows)
