"""`stategate stdio`"""

import argparse
import os

from ..policies.loading import load_policy
from ..proxy.server import serve_on_stdio
from .proxy_setup import add_serving_flags, run_proxy
from .shared import SUCCESS, CommandError, add_config_flag


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("workflow", metavar="WORKFLOW")
    add_config_flag(parser)
    parser.add_argument(
        "--run",
        default=os.environ.get("STATEGATE_RUN"),
        help="the name or token of the run that calls belong to (default: $STATEGATE_RUN)",
    )
    add_serving_flags(parser)


def run(arguments: argparse.Namespace) -> int:
    policy = load_policy(arguments.config)
    if arguments.workflow not in policy.workflows:
        raise CommandError(
            f"{policy.path} has no workflow {arguments.workflow!r}; it has {', '.join(policy.workflows)}"
        )
    run_proxy(serve_on_stdio(policy, arguments.workflow, arguments.run, watch=arguments.watch), arguments.log_level)
    return SUCCESS
