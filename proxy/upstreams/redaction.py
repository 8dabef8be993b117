"""Keeps an upstream's address and credentials out of the words that we pass on, should it echo them."""

import re
from itertools import pairwise
from urllib.parse import parse_qsl, urlsplit

from ...policies.settings import UpstreamSettings

# Blanking a shorter value, such as "mcp" or "true", would only garble the text.
_SHORTEST_SECRET = 6
_EXCERPT_LENGTH = 2000
_SECRET_WORDS = re.compile(r"key|token|secret|passw|auth|header", re.IGNORECASE)


class Redactor:
    def __init__(self, settings: UpstreamSettings) -> None:
        secrets = {value.get_secret_value() for value in settings.env.values()}
        for header in settings.headers.values():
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
