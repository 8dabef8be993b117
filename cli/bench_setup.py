"""From the flags of `stategate bench run` to its tasks, arms and agent."""

import argparse
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar

import httpx

from ..bench.agents.model import ModelAgent
from ..bench.agents.program import ProgramAgent
from ..bench.agents.scene import Agent
from ..bench.agents.script import MISTAKES, ScriptedAgent
from ..bench.arms import GUARDS, guards_of
from ..bench.attempting import Setup
from ..bench.chat import Chat
from ..bench.prices import Prices, load_prices
from ..bench.task_format import APPROVERS
from ..bench.tasks import Task, load_tasks
from ..bench.worlds.faults import FAULTS
from ..examples import helpdesk
from ..postconditions.values import suggestion
from .shared import CommandError

_Name = TypeVar("_Name", bound=str)
_Client = Callable[[str], httpx.AsyncClient]

OWN_TASKS = Path(helpdesk.__file__).with_name("tasks")


def tasks_of(arguments: argparse.Namespace) -> list[Task]:
    # The help desk is a part of this installation, which the `python` on the path need not be.
    environ = {"HELPDESK_PYTHON": sys.executable, **os.environ}
    return load_tasks(arguments.tasks or [OWN_TASKS], arguments.config, environ=environ)


def arms_of(text: str) -> list[str]:
    """Each under one name, so that `verify+rules` resumes `rules+verify`."""
    try:
        arms = [guards_of(name.strip()) for name in text.split(",")]
    except ValueError as error:
        raise CommandError(f"--arms: {error}") from None
    names = ("all" if len(arm) == len(GUARDS) else "+".join(each for each in GUARDS if each in arm) for arm in arms)
    return list(dict.fromkeys(name or "none" for name in names))


def clients_in(stack: AsyncExitStack, arguments: argparse.Namespace) -> _Client:
    def client_for(host: str) -> httpx.AsyncClient:
        # A web proxy named in the environment cannot reach our loopback.
        is_local = host in ("localhost", "::1") or host.startswith("127.")
        timeout = httpx.Timeout(arguments.timeout, connect=10)
        client = httpx.AsyncClient(timeout=timeout, trust_env=not is_local, limits=httpx.Limits(max_connections=None))
        stack.push_async_callback(client.aclose)
        return client

    return client_for


def conditions_of(arguments: argparse.Namespace, client_for: _Client) -> Callable[[Agent], Setup]:
    faults = _shares("--faults", arguments.faults or "0", FAULTS, split=True)
    if sum(faults.values()) > 1 + 1e-9:
        raise CommandError("--faults: the shares add up to more than 1")
    if arguments.approver not in (None, *APPROVERS):
        raise CommandError(f"--approver is one of {', '.join(APPROVERS)}")
    return partial(
        Setup,
        seed=arguments.seed,
        faults=faults,
        approver=arguments.approver,
        user_model=_chat(arguments, "user", client_for),
        judge=_chat(arguments, "judge", client_for),
        timeout=arguments.timeout,
    )


def setup_of(arguments: argparse.Namespace, tasks: Sequence[Task], client_for: _Client) -> Setup:
    prices: Prices = load_prices(arguments.prices) if arguments.prices else {}
    for model in (arguments.model, arguments.user_model, arguments.judge_model) if arguments.max_cost else ():
        if model is not None and model not in prices:
            raise CommandError(f"--max-cost needs --prices, with a price for {model}{suggestion(model, prices)}")
    return replace(conditions_of(arguments, client_for)(_agent(arguments, tasks, client_for)), prices=prices)


def _agent(arguments: argparse.Namespace, tasks: Sequence[Task], client_for: _Client) -> Agent:
    kinds = [f"--{flag}" for flag in ("model", "program", "mistakes") if getattr(arguments, flag) is not None]
    if len(kinds) > 1:
        raise CommandError(f"{kinds[0]} and {kinds[1]} are for different kinds of agent; give one")
    if chat := _chat(arguments, "", client_for):
        return ModelAgent(chat, arguments.name or chat.model, arguments.max_steps)
    if arguments.options or (arguments.base_url and not (arguments.user_model or arguments.judge_model)):
        raise CommandError("--base-url and --options need --model")
    if arguments.program:
        return ProgramAgent(arguments.program, arguments.name or "program")
    if unscripted := [task for task in tasks if task.spec.script is None]:
        raise CommandError(f"{unscripted[0].path} has no `script`; give it one, or name a --model or a --program")
    rates = _shares("--mistakes", arguments.mistakes or "0.25", MISTAKES, split=False)
    return ScriptedAgent(rates, arguments.name or "script")


def _chat(arguments: argparse.Namespace, role: str, client_for: _Client) -> Chat | None:
    """`role` is "user", "judge", or "" for the agent."""
    prefix = f"{role}_" if role else ""
    if (model := getattr(arguments, f"{prefix}model")) is None:
        return None
    usual = arguments.base_url or os.environ.get("OPENAI_BASE_URL")
    url = getattr(arguments, f"{prefix}base_url") or usual or ""
    host = ""
    with suppress(httpx.InvalidURL):
        host = httpx.URL(url).host if url.startswith(("http://", "https://")) else ""
    if not host or not model:
        raise CommandError(f'the model "{model}" needs a name and --base-url, such as http://127.0.0.1:8080/v1')
    # One endpoint's key must not go to another.
    key = os.environ.get(f"STATEGATE_{role.upper()}_KEY") or (os.environ.get("OPENAI_API_KEY") if url == usual else "")
    if not (key := (key or "").strip()).isascii() or not key.isprintable():
        raise CommandError(f"the key for {model} holds a character that no key has")
    return Chat(client_for(host), model, url, key, {} if role else arguments.options or {})


def _shares(flag: str, text: str, names: Sequence[_Name], *, split: bool) -> dict[_Name, float]:
    """`a=0.1,b=5%`, or one share: for each of the names, or with `split` for all of them together."""
    if "=" not in text:
        return dict.fromkeys(names, _share(flag, text) / (len(names) if split else 1))
    given = {name.strip(): share for name, _, share in (part.partition("=") for part in text.split(","))}
    for name in given.keys() - set(names):
        raise CommandError(f'{flag}: unknown name "{name}"{suggestion(name, names)} (there are {", ".join(names)})')
    return {name: _share(flag, given[name]) for name in names if name in given}


def _share(flag: str, text: str) -> float:
    with suppress(ValueError):
        if 0 <= (share := float(text.strip().removesuffix("%")) / (100 if "%" in text else 1)) <= 1:
            return share
    raise CommandError(f'{flag}: expected a share from 0 to 1, such as 0.1 or 10%, not "{text}"')
