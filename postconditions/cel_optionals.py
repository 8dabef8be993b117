"""Makes an optional a value or null, as JSON has it: `a.?b` is null if `a` is null, or lacks `b`.

The runtime's own optionals exist only between a call that takes one and a call that gives one.
"""

from collections.abc import Iterator

from . import cel_runtime
from .cel_runtime import Node

# The name that a value has while it is made an optional.
MAYBE = "@maybe"
TAKING = ("orValue", "hasValue", "value", "or")
_ASKING = ("_?._", "_[?_]")
_GIVING_METHODS = ("first", "last", "or")
_GIVING = (*_ASKING, *_GIVING_METHODS, "optional.of", "optional.ofNonZeroValue", "optional.none")


def continue_chain(node: Node, ids: Iterator[int]) -> None:
    """In `a.?b.c`, `c` may be absent too."""
    if node.call.function == "_[_]" and _is_chain(node.call.args[0]):
        node.call.function = "_[?_]"
    elif node.HasField("select") and _is_chain(node.select.operand):
        asking = type(node)(id=next(ids))
        asking.call.function = "_?._"
        asking.call.args.append(node.select.operand)
        asking.call.args.add(id=next(ids)).const.text = node.select.field.encode()
        node.CopyFrom(_method(asking, "hasValue", ids) if node.select.test_only else asking)


def as_nulls(node: Node, ids: Iterator[int]) -> None:
    """Rewrites a node whose children are plain values, so that it is one too."""
    call = node.call
    taken = [entry.value for entry in node.struct.entries if entry.optional]
    taken += [node.list.elements[at] for at in node.list.optional]
    if call.function in _ASKING:
        taken = [call.args[0]]
    elif call.function in TAKING:
        taken = [call.target, *(call.args if call.function == "or" else ())]
    for each in taken:
        each.CopyFrom(_optional(each, ids))
    if call.function in _GIVING:
        plain = _method(node, "orValue", ids)
        plain.call.args.append(cel_runtime.parse("null"))
        plain.call.args[0].id = next(ids)
        node.CopyFrom(plain)


def _is_chain(node: Node) -> bool:
    if node.HasField("select"):
        return not node.select.test_only and _is_chain(node.select.operand)
    if node.call.function == "_[_]":
        return _is_chain(node.call.args[0])
    return node.call.function in (_GIVING_METHODS if node.call.HasField("target") else _ASKING)


def _method(target: Node, name: str, ids: Iterator[int]) -> Node:
    calling = type(target)(id=next(ids))
    calling.call.function = name
    calling.call.target.CopyFrom(target)
    return calling


def _optional(value: Node, ids: Iterator[int]) -> Node:
    binding = cel_runtime.parse("cel.bind(it, 0, it == null ? optional.none() : optional.of(it))")
    for part in cel_runtime.walk(binding):
        part.id = next(ids)
        if part.ident.name == "it":
            part.ident.name = MAYBE
    binding.loop.accumulator = MAYBE
    binding.loop.start.CopyFrom(value)
    return binding
