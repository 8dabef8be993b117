"""What a tool's result says, as text or as a value."""

from typing import cast

from ..postconditions.jsontext import Json, JsonObject, dumps, loads


def as_object(value: Json) -> JsonObject:
    """The value if it is a map, else an empty one: an upstream may send any shape."""
    return cast(JsonObject, value) if isinstance(value, dict) else {}


def as_list(value: Json) -> list[Json]:
    return cast(list[Json], value) if isinstance(value, list) else []


def text_blocks(result: JsonObject) -> list[str]:
    """The text of each block that has any, embedded resources included."""
    blocks = map(as_object, as_list(result.get("content")))
    texts = (block.get("text", as_object(block.get("resource")).get("text")) for block in blocks)
    return [text for text in texts if isinstance(text, str)]


def result_text(result: JsonObject) -> str:
    """The result's text; with none, its `structuredContent` as JSON."""
    if texts := text_blocks(result):
        return "\n".join(texts)
    structured = result.get("structuredContent")
    return "" if structured is None else dumps(structured)


def result_value(result: JsonObject) -> Json:
    """`structuredContent`, else the text parsed as JSON, else the text."""
    structured = result.get("structuredContent")
    if structured is not None:
        return structured
    texts = text_blocks(result)
    text = "\n".join(texts)
    try:
        return loads(text)
    except ValueError:
        if len(texts) < 2:
            return text
    try:  # The Python SDK sends a list as one block an item.
        return [loads(item) for item in texts]
    except ValueError:
        return text


def as_result(value: Json) -> JsonObject:
    """A recorded result as a tool result: recordings may hold just its text or its value."""
    members = as_object(value)
    blocks = members.get("content")
    has_blocks = isinstance(blocks, list) and all("type" in as_object(block) for block in as_list(blocks))
    if has_blocks or "structuredContent" in members:
        return members
    return {"content": [{"type": "text", "text": value if isinstance(value, str) else dumps(value)}]}
