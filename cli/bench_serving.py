"""`stategate bench serve`: the serving itself."""

import argparse
import os
from contextlib import AsyncExitStack

from ..approvals.plain_text import visible
from ..bench.openenv.server import TOKEN_VARIABLE, serving
from ..bench.openenv.session import Suite
from ..bench.outages import CannotRun
from ..bench.tasks import Task
from ..bench.training.reserved import refuse_reserved
from ..proxy.server import told_to_stop
from .bench_files import warn
from .bench_setup import arms_of, clients_in, conditions_of, tasks_of
from .proxy_setup import run_proxy
from .shared import SUCCESS, CommandError


def run(arguments: argparse.Namespace) -> int:
    try:
        run_proxy(_serve(arguments), "error")
    except CannotRun as error:
        raise CommandError(visible(str(error))) from None
    return SUCCESS


async def _serve(arguments: argparse.Namespace) -> None:
    arm, *others = arms_of(arguments.arm)
    if others:
        raise CommandError('--arm takes one arm; to have several guards on, join them with "+"')
    for task in (tasks := tasks_of(arguments)):
        _check_trainable(task, has_judge=arguments.judge_model is not None)
    async with AsyncExitStack() as stack:
        suite = Suite(tasks, arm, conditions_of(arguments, clients_in(stack, arguments)), arguments.max_steps, warn)
        token = os.environ.get(TOKEN_VARIABLE)
        url = await stack.enter_async_context(
            serving(suite, arguments.host, arguments.port, token, arguments.concurrency)
        )
        print(f"stategate is listening on {url}: an OpenEnv environment of {len(tasks)} tasks, arm {arm}", flush=True)
        await told_to_stop()


def _check_trainable(task: Task, *, has_judge: bool) -> None:
    try:
        refuse_reserved({"task": task.name, "evaluation_only": task.spec.evaluation_only})
    except ValueError as error:
        raise CommandError(visible(f"{task.path}: {error}")) from None
    if task.spec.questions and not has_judge:
        raise CommandError(f"{task.path} has questions, so with no --judge-model its reward would always be 0")
