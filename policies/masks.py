"""Takes the fields that `redact` names out of JSON, and their values out of any text that quotes them."""

import json
import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from urllib.parse import quote_plus

from ..postconditions.jsontext import Json, JsonObject, dumps, loads
from ..postconditions.values import as_list, as_map, number_text

MASK = "[redacted]"
# The names that lead to a value, in lower case and without list positions.
FieldPath = tuple[str, ...]

# A value this long is sought anywhere in a text; a shorter one, only as a whole word.
_HEAD = 4
# A text with this many places where a value may start would take long to search, so it is masked whole.
_MOST_PLACES = 20_000
# Our own messages cut a long value short with dots, and an upstream's long words without.
_CUT = re.compile(r"\.\.\.|…|\Z(?<=.{190})", re.DOTALL)
_LABELLED = r"""(?<![^\W_])((?:NAMES)(?:[\\"'*]{0,4}[ ]?(?::|==?)\**[ \t]*|>))
    (\\*"(?:[^"\\]|\\.)*"?|'[^']*'?|\{[^}]*\}?|\[[^\]]*\]?|[^\s,;&<})][^\n,;&<})]*)"""


def _folded(text: str) -> str:
    """Lower case, of the same length."""
    return text.replace("\u0130", "i").lower()


def steps(name: str) -> FieldPath:
    return tuple(step for step in _folded(name).split(".") if step != "*" and not step.isdecimal())


def _parsed(text: str) -> Json:
    """The JSON that a text consists of, if it does."""
    if text.lstrip().startswith(("{", "[")):
        with suppress(ValueError):
            return loads(text)
    return None


def _spellings(value: Json) -> Iterator[str]:
    if (members := as_map(value)) is not None:
        value = list(members.values())
    if (items := as_list(value)) is not None:
        for item in items:
            yield from _spellings(item)
    elif isinstance(value, str):
        for part in filter(None, map(str.strip, value.split(MASK))):
            yield from (part, dumps(part)[1:-1], json.dumps(part)[1:-1], repr(part)[1:-1])
            yield quote_plus(part, errors="replace")
    elif value is not None and not isinstance(value, bool):
        yield from (str(value), number_text(value))


class Fields:
    """Names and dotted paths, each of which counts at any depth and in any case."""

    def __init__(self, names: Iterable[str]) -> None:
        self._paths = {steps(name) for name in names}
        self._lengths = {len(path) for path in self._paths}
        last_steps = "|".join(sorted(re.escape(path[-1]) for path in self._paths))
        # `card: 4111` in text that is not JSON, or is JSON cut short.
        self.labelled = re.compile(_LABELLED.replace("NAMES", last_steps), re.IGNORECASE | re.VERBOSE)

    def cover(self, path: FieldPath) -> bool:
        return any(path[at : at + length] in self._paths for length in self._lengths for at in range(len(path)))


class _Quotes:
    """Finds many values in a text in one pass."""

    def __init__(self, values: set[str]) -> None:
        self._values = values
        self._sorted = sorted(values)
        self._lengths: dict[str, set[int]] = {}
        for value in values:
            if len(value) >= _HEAD:
                self._lengths.setdefault(value[:_HEAD], set()).add(len(value))
        short = "|".join(re.escape(value) for value in self._sorted[::-1] if len(value) < _HEAD)
        self._words = re.compile(rf"(?<![^\W_])(?:{short})(?![^\W_])") if short else None

    def _starts(self, text: str) -> Iterator[int]:
        if len(self._lengths) > min(len(text), 100):
            yield from (at for at in range(len(text)) if text[at : at + _HEAD] in self._lengths)
            return
        for head in self._lengths:
            at = -1
            while (at := text.find(head, at + 1)) >= 0:
                yield at

    def _spans(self, text: str) -> Iterator[tuple[int, int]]:
        if self._words is not None:
            yield from (word.span() for word in self._words.finditer(text))
        starts = list(islice(self._starts(text), _MOST_PLACES))
        if len(starts) == _MOST_PLACES:
            yield 0, len(text)
            return
        cuts = [cut.start() for cut in _CUT.finditer(text)] if starts else []
        for at in starts:
            lengths = self._lengths[text[at : at + _HEAD]]
            yield from ((at, at + length) for length in lengths if text[at : at + length] in self._values)
            if (nearest := bisect_left(cuts, at + _HEAD)) < len(cuts) and cuts[nearest] - at < max(lengths):
                begun = text[at : cuts[nearest]]
                if "".join(self._sorted[(place := bisect_left(self._sorted, begun)) : place + 1]).startswith(begun):
                    yield at, cuts[nearest]

    def masked(self, text: str) -> str:
        kept: list[str] = []
        done = 0
        for start, end in sorted(self._spans(_folded(text))):
            if start > done or not kept:
                kept += (text[done:start], MASK)
            done = max(done, end)
        return "".join([*kept, text[done:]])


class Mask:
    """First `learn` from all the data that may hold a named field, then `hide`."""

    def __init__(self, fields: Fields, values: Iterable[str] = ()) -> None:
        self.fields = fields
        self.values = set(values)
        self._quotes: _Quotes | None = None

    def learn(self, value: Json, path: FieldPath = ()) -> Json:
        """Returns the value as it is."""
        self._quotes = None
        with suppress(RecursionError):
            self.values.update(map(_folded, self._found(value, path)))
        return value

    def _found(self, value: Json, path: FieldPath) -> Iterator[str]:
        if self.fields.cover(path):
            yield from _spellings(value)
        elif (members := as_map(value)) is not None:
            for name, member in members.items():
                yield from self._found(member, path + steps(name))
        elif (items := as_list(value)) is not None:
            for item in items:
                yield from self._found(item, path)
        elif isinstance(value, str) and (parsed := _parsed(value)) is not None:
            yield from self._found(parsed, path)
        elif isinstance(value, str):
            for _, labelled in self.fields.labelled.findall(value):
                yield from _spellings(_parsed(labelled) or labelled.replace(MASK, "").strip("\\\"'. "))

    def hide(self, value: Json, path: FieldPath = ()) -> Json:
        try:
            return self._hidden(value, path)
        except RecursionError:
            return MASK

    def _hidden(self, value: Json, path: FieldPath) -> Json:
        if value is None or value == "":
            return value
        if self.fields.cover(path):
            return MASK
        if (members := as_map(value)) is not None:
            hidden: JsonObject = {}
            for name, member in members.items():
                shown = name if len(name) < _HEAD else self._without_values(name)
                hidden[f"{shown} {len(hidden)}" if shown in hidden else shown] = self._hidden(
                    member, path + steps(name)
                )
            return hidden
        if (items := as_list(value)) is not None:
            return [self._hidden(item, path) for item in items]
        if not isinstance(value, str):
            # Small numbers are equal by chance.
            text = "" if isinstance(value, bool) else number_text(value)
            return MASK if len(text) > 2 and text in self.values else value
        if (parsed := _parsed(value)) is not None:
            return value if (inside := self._hidden(parsed, path)) == parsed else dumps(inside)
        return self._without_values(self.fields.labelled.sub(lambda found: found[1] + MASK, value))

    def _without_values(self, text: str) -> str:
        quotes = self._quotes = self._quotes or _Quotes(self.values)
        return MASK.join(map(quotes.masked, text.split(MASK)))


def unmasked(edited: Json, shown: Json, true: Json) -> Json:
    """An edit of what was `shown`, with the true value wherever that was left alone. Raises ValueError."""
    if edited == shown and MASK in dumps(edited):
        return true
    if isinstance(shown, dict) and (members := as_map(edited)) is not None:
        was, truly = as_map(shown) or {}, as_map(true) or {}
        if not any(MASK in name for name in members):
            return {name: unmasked(member, was.get(name), truly.get(name)) for name, member in members.items()}
    # In an edited list, nobody can say which item a mask stood for.
    if MASK in dumps(edited) and edited != true:
        raise ValueError(f"{MASK} stands where the request has another value. Give the true value there.")
    return edited
