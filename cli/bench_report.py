"""`stategate bench report`: what a file of attempts says, for each model and arm."""

import argparse
from collections.abc import Sequence
from contextlib import suppress
from fractions import Fraction
from importlib import import_module
from pathlib import Path

from ..approvals.plain_text import visible
from ..bench.attempts import Attempt, parse_attempt
from ..bench.prices import load_prices
from ..bench.reporting.samples import Samples
from ..bench.reporting.summary import summarize
from ..bench.reporting.tables import label, percent, remarks, tables
from ..bench.reporting.tally import ArmTally, Tally
from ..bench.reporting.tb_results import is_tb_result, tb_attempt
from ..postconditions.jsontext import Json, JsonObject
from ..postconditions.values import suggestion
from .bench_files import AttemptFiles, add_file_arguments, warn
from .printing import print_table
from .shared import FAILED_CHECK, NOT_VERIFIED, SUCCESS, CommandError, add_json_flag, print_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_file_arguments(parser)
    parser.add_argument("--html", type=Path, metavar="FILE", help="also write one self-contained page")
    parser.add_argument(
        "--prices", type=Path, metavar="FILE", help="{model: {input, cached, output}}, a million tokens"
    )
    parser.add_argument(
        "--fail-under", type=_share, metavar="SHARE", help="exit 1 if a pass_at_1 is lower: 0.9 or 90%%"
    )
    parser.add_argument("--arm", action="append", default=[], metavar="NAME", help="show and gate only these arms")
    parser.add_argument(
        "--writes", action="append", default=[], metavar="TOOL,...", help="for `tb infer`: tools that write; * matches"
    )
    add_json_flag(parser)


def _share(text: str) -> Fraction:
    with suppress(ValueError, ZeroDivisionError):
        if 0 <= (share := Fraction(text[:-1]) / 100 if text.endswith("%") else Fraction(text)) <= 1:
            return share
    raise argparse.ArgumentTypeError("expected a share from 0 to 1, such as 0.9 or 90%")


def run(arguments: argparse.Namespace) -> int:
    writes = [pattern.strip() for patterns in arguments.writes for pattern in patterns.split(",")]

    def parse(value: Json, model: str) -> Attempt:
        return tb_attempt(value, model, writes) if is_tb_result(value) else parse_attempt(value)

    files = AttemptFiles(arguments, parse)
    inputs = [path.resolve() for path in (*files.paths, arguments.prices) if path]
    if arguments.html and arguments.html.resolve() in inputs:
        raise CommandError(f"--html would overwrite {arguments.html}, which is being read")
    tally, samples = Tally(load_prices(arguments.prices) if arguments.prices else {}), Samples()
    for attempt in files:
        tally.add(attempt)
        if arguments.html and (not arguments.arm or attempt.arm in arguments.arm):
            samples.add(attempt)
    if not tally.arms:
        if arguments.fail_under is None:
            raise CommandError(files.none_found())
        warn(files.none_found())
        return FAILED_CHECK
    lines = _of_arms(summarize(tally), arguments.arm)
    if arguments.html:
        _write_page(arguments.html, lines, samples, files)
    if arguments.json:
        for line in lines:
            print_json(line)
    else:
        _print_tables(lines)
    if arguments.fail_under is None:
        return SUCCESS
    codes = [_gate(label(line), tally.arms[line["model"], line["arm"]], arguments.fail_under) for line in lines]
    return FAILED_CHECK if FAILED_CHECK in codes else max(codes)


def _of_arms(lines: Sequence[JsonObject], wanted: Sequence[str]) -> list[JsonObject]:
    arms = {line["arm"] for line in lines}
    for name in wanted:
        if name not in arms:
            raise CommandError(visible(f'no attempt is in the arm "{name}"{suggestion(name, arms)}'))
    return [line for line in lines if not wanted or line["arm"] in wanted]


def _write_page(path: Path, lines: Sequence[JsonObject], samples: Samples, files: AttemptFiles) -> None:
    render_page = import_module("..bench.reporting.page", __package__).render_page  # only this needs Jinja
    page = render_page(lines, samples, [source.name for source in files.paths], files.warnings)
    try:
        path.write_text(page, encoding="utf-8")
    except OSError as error:
        raise CommandError(f"cannot write {path}: {error.strerror}") from None


def _print_tables(lines: Sequence[JsonObject]) -> None:
    for table in tables(lines).values():
        print(table.title.upper(), table.caption, sep="\n")
        print_table(table.heads, table.rows)
        print()
    for remark in remarks(lines):
        print(visible(remark))


def _gate(name: str, arm: ArmTally, least: Fraction) -> int:
    shares = [task.share for task in arm.scored.values()]
    if not shares:
        warn(f"{name}: no attempt was scored")
        return FAILED_CHECK
    if sum(shares) < least * len(shares):
        warn(f"{name}: pass_at_1 is {percent(float(sum(shares) / len(shares)))}, under {float(100 * least):g}%")
        return FAILED_CHECK
    if sum(shares) < least * len(arm.tasks):
        warn(f"{name}: not verified: the tasks that met only system errors could take pass_at_1 under the limit")
        return NOT_VERIFIED
    return SUCCESS
