"""`stategate bench`: finds the action's module."""

import argparse
from importlib import import_module

# Each names a module here, `bench_NAME`, with `add_arguments(parser)` and `run(arguments) -> int`.
# All are imported to build the parser, so each leaves slow imports to its `run`.
ACTIONS = {
    "run": "run an agent on tasks, with and without each guard",
    "import": "convert ThinkingBox's tasks, which are for evaluation only",
    "report": "pass rates, costs and failures for each model and arm",
    "select": "pick the tasks that are worth training on",
    "groups": "export attempts with 0/1 rewards, in groups for GRPO",
    "serve": "serve tasks as an OpenEnv environment, with the verdict as the reward",
    "parity": "list where two tool-call parsers differ",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(metavar="ACTION", required=True)
    for name, summary in ACTIONS.items():
        action = actions.add_parser(name, help=summary, description=summary)
        module = import_module(f".bench_{name}", __package__)
        module.add_arguments(action)
        action.set_defaults(action=module.run)


def run(arguments: argparse.Namespace) -> int:
    return arguments.action(arguments)
