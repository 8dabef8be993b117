"""Keeps an upstream's address and credentials out of the words that we pass on, should it echo them."""

import re
from collections.abc import Collection
from dataclasses import replace
from itertools import pairwise
from urllib.parse import parse_qsl, urlsplit

from ...policies.outcomes import Outcome
from ...policies.settings import UpstreamSettings
from ...postconditions.jsontext import Json, dumps
from .protocol import is_array, is_object

# Blanking a shorter value, such as "mcp" or "true", would only garble the text.
_SHORTEST_SECRET = 6
# A shorter start of a secret may be an honest word, or the id of the customer whose secret it is.
_SHORTEST_CUT = 64
_EXCERPT_LENGTH = 2000
_SECRET_WORDS = re.compile(r"key|token|secret|passw|auth|header", re.IGNORECASE)


def blank(value: Json, secrets: Collection[str]) -> Json:
    """For secrets that only one request knew: without them at any depth, or in JSON text."""
    spellings = {each for secret in secrets if len(secret) >= _SHORTEST_SECRET for each in _spellings(secret)}
    return _blank(value, sorted(spellings, key=len, reverse=True)) if spellings else value


def _spellings(secret: str) -> tuple[str, ...]:
    in_json = dumps(secret)[1:-1]
    return secret, in_json, in_json.replace("/", "\\/")


def _blank(value: Json, secrets: list[str]) -> Json:
    if is_object(value):
        return {_blank(name, secrets): _blank(member, secrets) for name, member in value.items()}
    if is_array(value):
        return [_blank(item, secrets) for item in value]
    for secret in secrets if isinstance(value, str) else ():
        if secret[:_SHORTEST_SECRET] in value:
            value = value.replace(secret, "***")
            # An excerpt may end in the middle of one.
            start = value.rfind(secret[:_SHORTEST_CUT])
            if start >= 0 and secret.startswith(value[start:]):
                value = f"{value[:start]}***"
    return value


def blank_outcome(outcome: Outcome, secrets: Collection[str]) -> Outcome:
    try:
        result, rpc_error, detail = blank([outcome.result, outcome.rpc_error, outcome.detail], secrets)
    except RecursionError:
        return Outcome(failure="malformed", detail="the reply is nested too deeply")
    return replace(outcome, result=result, rpc_error=rpc_error, detail=detail)


class Redactor:
    def __init__(self, settings: UpstreamSettings) -> None:
        secrets = {value.get_secret_value() for value in settings.env.values()}
        for header in (*settings.headers.values(), *settings.discovery_headers.values()):
            value = header.get_secret_value()
            secrets |= {value, value.rpartition(" ")[2]}
        # Most arguments are paths, which a child's stack trace needs.
        for before, argument in pairwise(settings.command or ()):
            if "://" in argument:
                secrets.add(argument)
            elif argument.startswith("-") and "=" in argument and _SECRET_WORDS.search(argument):
                secrets.add(argument.partition("=")[2])
            elif before.startswith("-") and "=" not in before and _SECRET_WORDS.search(before):
                secrets |= {argument, argument.rpartition(" ")[2]}
        if (url := settings.url) is not None:
            parts = urlsplit(url)
            secrets |= {url, parts.netloc, parts.password or "", parts.query, *parts.path.split("/")}
            secrets |= {value for _, value in parse_qsl(parts.query)}
        self._secrets = sorted((each for each in secrets if len(each) >= _SHORTEST_SECRET), key=len, reverse=True)

    def excerpt(self, words: str | bytes) -> str:
        text = words if isinstance(words, str) else words[: 8 * _EXCERPT_LENGTH].decode(errors="replace")
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return text.strip()[:_EXCERPT_LENGTH]
