"""Records from a JSON API. A key can fill its place in the URL, and change nothing else."""

import asyncio
import re
from urllib.parse import quote

import httpx

from ...policies.policy import HttpSource
from ...postconditions.jsontext import Json, loads
from ...postconditions.records import Reading, Unreadable, key_text
from ...postconditions.values import as_map
from ..telemetry import spans

_PLACEHOLDER = re.compile(r"\{(\w+)\}")


def _url(template: str, key: Json) -> str:
    """Raises ValueError."""
    parts = as_map(key) or {"key": key}

    def fill(placeholder: re.Match[str]) -> str:
        if placeholder[1] not in parts:
            raise ValueError(f"the key has no part named {placeholder[1]}")
        part = key_text(parts[placeholder[1]])
        if not part.strip("."):  # servers read these as the folder or its parent, however they are escaped
            raise ValueError(f'"{part}" cannot be a key in a URL')
        return quote(part, safe="")

    return _PLACEHOLDER.sub(fill, template)


async def read_http(client: httpx.AsyncClient, source: HttpSource, key: Json, *, most_bytes: int) -> Reading:
    """The body as JSON, or None for a 404 or 410. No cause quotes the URL, which may hold a secret."""
    headers = {"Accept": "application/json", "Cache-Control": "no-cache"}
    if parent := spans.traceparent():
        headers["traceparent"] = parent
    headers |= {name: value.get_secret_value() for name, value in source.headers.items()}
    try:
        url = _url(source.url, key)
    except ValueError as error:
        return Unreadable(str(error))
    body = bytearray()
    try:
        async with asyncio.timeout(source.timeout), client.stream("GET", url, headers=headers) as response:
            if response.status_code in (404, 410):
                return None
            if not response.is_success:
                return Unreadable(f"its API answered HTTP {response.status_code}")
            async for chunk in response.aiter_bytes():
                body += chunk
                if len(body) > most_bytes:
                    return Unreadable(f"its API's answer is over {most_bytes} bytes")
        return loads(bytes(body))
    except TimeoutError:
        return Unreadable(f"its API took longer than {source.timeout:g} s")
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        return Unreadable(f"its API could not be reached ({type(error).__name__})")
    except ValueError:
        return Unreadable("its API's answer is not JSON")
