"""Records from a JSON API. A key can fill its place in the URL, and change nothing else."""

import asyncio
import re
import zlib
from collections.abc import Mapping
from urllib.parse import quote

import httpx

from ...policies.policy import HttpSource
from ...postconditions.jsontext import Json, loads
from ...postconditions.records import Reading, Unreadable, key_text
from ...postconditions.values import as_map
from ..telemetry import spans
from ..upstreams.framing import TooLarge, is_too_dense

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


async def _body(response: httpx.Response, most_bytes: int) -> bytes:
    """httpx would unpack each chunk whole, however large it grows."""
    packed = response.headers.get("Content-Encoding", "").lower() in ("gzip", "deflate")
    unpacker = zlib.decompressobj(zlib.MAX_WBITS | 32) if packed else None
    body = bytearray()
    async for chunk in response.aiter_raw():
        body += unpacker.decompress(chunk, most_bytes + 1 - len(body)) if unpacker else chunk
        if len(body) > most_bytes or (unpacker and len(unpacker.unused_data) > most_bytes):
            raise TooLarge
    if is_too_dense(text := bytes(body), most_bytes):
        raise TooLarge
    return text


async def read_http(
    client: httpx.AsyncClient, source: HttpSource, key: Json, of_run: Mapping[str, str], *, most_bytes: int
) -> Reading:
    """The body as JSON, or None for a 404 or 410. No cause quotes the URL, which may hold a secret."""
    headers = {"Accept": "application/json", "Accept-Encoding": "gzip", "Cache-Control": "no-cache"}
    if parent := spans.traceparent():
        headers["traceparent"] = parent
    headers |= {name: value.get_secret_value() for name, value in source.headers.items()} | dict(of_run)
    try:
        url = _url(source.url, key)
    except ValueError as error:
        return Unreadable(str(error))
    try:
        async with asyncio.timeout(source.timeout), client.stream("GET", url, headers=headers) as response:
            if response.status_code in (404, 410):
                return None
            if not response.is_success:
                return Unreadable(f"its API answered HTTP {response.status_code}")
            return loads(await _body(response, most_bytes))
    except TooLarge:
        return Unreadable(f"its API's answer is over {most_bytes} bytes")
    except TimeoutError:
        return Unreadable(f"its API took longer than {source.timeout:g} s")
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        return Unreadable(f"its API could not be reached ({type(error).__name__})")
    except (ValueError, zlib.error):
        return Unreadable("its API's answer is not JSON")
