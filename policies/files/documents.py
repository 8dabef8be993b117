"""Reading files as people save them, and saying where they are wrong."""

import bz2
import codecs
import gzip
import io
import json
import lzma
import re
import zlib
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, cast

import msgspec

from ...postconditions.jsontext import Json, loads
from .yaml_text import Mistake, Spot, parse_yaml

# The UTF-32 marks come first, since one of them starts with a UTF-16 mark.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_LONGEST_YAML = 4_000_000
_UNDECODED = re.compile("[\udc80-\udcff]")


@dataclass(frozen=True)
class Problem:
    """`line` and `column` count from 1."""

    file: str
    line: int
    column: int
    message: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}: {self.message}"


class Invalid(Exception):
    """Everything that is wrong with a file, one problem a line."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = list(problems)
        super().__init__(self.problems)

    def __str__(self) -> str:
        return "\n".join(map(str, self.problems))


@dataclass
class Document:
    """A YAML file's data, with the place of each part of it."""

    file: str
    text: str = field(repr=False)
    data: Json = field(repr=False)
    root: Spot = field(repr=False)

    def problem(self, path: Iterable[str | int], message: str, *, at_key: bool = False) -> Problem:
        """Placed at `path`, or as near to it as the file goes."""
        spot = self.root
        for step in path:
            if step not in spot.children:
                return Problem(self.file, *spot.start, message)
            spot = spot.children[step]
        return Problem(self.file, *spot.position(at_key=at_key), message)


def read_text(path: str | Path, *, most: int | None = None) -> str:
    """The file's text with plain newlines, whatever its byte order mark, line ends or compression."""
    with _opened(path) as stream:
        text = stream.read(-1 if most is None else most + 1)
    if most is not None and len(text) > most:
        raise Invalid([Problem(str(path), 1, 1, f"the file is longer than the limit of {most:,} characters")])
    return _decoded(path, text, 1)


def load_yaml(path: str | Path) -> Document:
    document, problems = read_yaml(path)
    if problems:
        raise Invalid(problems)
    return document


def read_yaml(path: str | Path) -> tuple[Document, list[Problem]]:
    """Like `load_yaml`, but returns the problems that leave the rest of the file readable."""
    text = read_text(path, most=_LONGEST_YAML)
    data, root, mistakes = parse_yaml(text)

    def placed(mistake: Mistake) -> Problem:
        return Problem(str(path), *mistake.position, mistake.message)

    problems = [placed(mistake) for mistake in mistakes]
    if root is None:
        raise Invalid(problems)
    return Document(str(path), text, data, root), problems


def load_json(path: str | Path) -> Json:
    text = read_text(path)
    if not text or text.isspace():
        raise Invalid([Problem(str(path), 1, 1, "the file is empty")])
    return _parsed(path, text, 1)


def read_json_lines(path: str | Path, *, on_torn: Callable[[int], None] | None = None) -> Iterator[tuple[int, Json]]:
    """Each line's number and value, read as it is needed. Blank lines are skipped.

    `on_torn` gets the number of a last line whose writer was cut off, which is otherwise an error like any other.
    """
    with _opened(path) as stream:
        for number, line in enumerate(stream, 1):
            try:
                # Files that were joined end to end have a byte order mark at each seam.
                if text := _decoded(path, line, number).lstrip("\ufeff").rstrip():
                    yield number, _parsed(path, text, number)
            except Invalid:
                if on_torn is None or not _is_torn(line):
                    raise
                on_torn(number)


def _is_torn(line: str) -> bool:
    """The start of an object, with nothing wrong but that it stops."""
    if line.endswith("\n") or not line.lstrip("\ufeff").startswith("{"):
        return False
    start = line.lstrip("\ufeff").rstrip("+-.eE")  # half a number would read as a wrong one
    try:
        msgspec.json.decode(start.encode(errors="replace"), type=msgspec.Raw)
    except (msgspec.DecodeError, RecursionError) as error:
        return "truncated" in str(error)
    return False


def _parsed(path: str | Path, text: str, line: int) -> Json:
    try:
        return loads(text)
    except json.JSONDecodeError as error:
        problem = Problem(str(path), line + error.lineno - 1, error.colno, f"not valid JSON: {error.msg}")
    except ValueError as error:
        problem = Problem(str(path), line, 1, f"not valid JSON: {error}")
    raise Invalid([problem])


def _decoded(path: str | Path, text: str, line: int) -> str:
    if text.isascii() or (byte := _UNDECODED.search(text)) is None:
        return text
    before = text[: byte.start()]
    message = "this character is not UTF-8; save the file as UTF-8"
    raise Invalid([Problem(str(path), line + before.count("\n"), len(before) - before.rfind("\n"), message)])


@contextmanager
def _opened(path: str | Path) -> Generator[IO[str]]:
    try:
        with ExitStack() as stack:
            stream: Any = stack.enter_context(Path(path).open("rb"))
            start = stream.peek(10)
            for magic, module in ((rb"\x1f\x8b", gzip), (rb"\xfd7zXZ\x00", lzma), (rb"BZh[1-9](1AY&SY|\x17rE8P)", bz2)):
                if re.match(magic, start):
                    stream = stack.enter_context(module.open(stream))
            encoding = _encoding(stream.peek(4)[:4])
            errors = "surrogateescape" if encoding == "utf-8-sig" else "strict"
            yield stack.enter_context(io.TextIOWrapper(cast("IO[bytes]", stream), encoding, errors))
    except UnicodeError:
        message = "the file starts as UTF-16 or UTF-32, and then is not; save it as UTF-8"
    except (EOFError, zlib.error, lzma.LZMAError):
        message = "the compressed file is damaged or cut short"
    except (OSError, ValueError) as error:
        message = f"cannot read the file: {getattr(error, 'strerror', None) or error}"
    else:
        return
    raise Invalid([Problem(str(path), 1, 1, message)])


def _encoding(start: bytes) -> str:
    for mark, encoding in _MARKS:
        if start.startswith(mark):
            return encoding
    # With no mark, UTF-16 still shows in the zero half of the first character.
    if b"\0" in start[:2]:
        return "utf-16-be" if start[0] == 0 else "utf-16-le"
    return "utf-8-sig"
