"""Keeping the secrets of URLs and of storage options out of messages."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import takewhile
from urllib.parse import unquote

MASK = "***"
_URL = re.compile(r"[a-zA-Z][a-zA-Z0-9+.-]+://")
# A password may hold a raw / or @, so only a port's digits tell host:port/a@b from it.
_PASSWORD = re.compile(r"(://[^/:?\[\s]*:)(?!:|\d+(?:[/?\s]|$))([^/]*|\S*?)(?=@)")
_LONE_USER = re.compile(r"(https?://)([^/:?\s]+)(?=@)", re.IGNORECASE)  # Usually a token.
# Off the web, a ? that no name= follows is a glob's.
_QUERY = re.compile(
    r"(https?://[^?]*\?|://.*?\?(?=[\w.-]+=|\*\*\*))(.+)", re.IGNORECASE | re.DOTALL
)
_QUERY_IN_TEXT = re.compile(r"(://[^?\s]*\?)\S*[^\s'\",)]")
_CREDENTIAL = re.compile(
    r"^[^=]*(auth|code|cred|expir|hash|jwt|key|mac|pass|policy|pw|secret|session|sig|ticket|token)"
    r"|^(x-|s[eptv]=)|[a-z0-9]{16}|^[^=]*$",
    re.IGNORECASE,
)
_PUBLIC_OPTION = re.compile(r"endpoint|host|region")
_SHORTEST_SECRET = 4  # Masking less than this would garble the words of a message.


def is_url(path: str) -> bool:
    return bool(_URL.match(path))


def is_web(path: str) -> bool:
    return path.lower().startswith(("http://", "https://"))


def has_password(path: str) -> bool:
    return bool(_PASSWORD.search(path))


def redacted(path: str) -> str:
    """The path as messages show it: a URL has neither its password nor its query."""
    start, query = _split_query(path)
    return start + MASK if query else start


def unsigned(path: str) -> str:
    """The URL up to the first parameter that looks like a credential, so ?part=2 stays."""
    start, query = _split_query(path)
    return start + "&".join(takewhile(lambda each: not _CREDENTIAL.search(each), query.split("&")))


def secrets_of(path: str, options: Mapping[str, object]) -> list[str]:
    """In each spelling that a library's message may have."""
    found = [match[2] for each in (_PASSWORD, _LONE_USER) for match in each.finditer(path)]
    query = _split_query(path)[1]
    found += [query, *(each.partition("=")[2] for each in query.split("&"))]
    found += [word for text in _texts_in(options) for word in text.split()]
    spellings = {each for text in found for each in (text, unquote(text), repr(text)[1:-1])}
    return [each for each in spellings if len(each) >= _SHORTEST_SECRET]


def scrubbed(text: str, secrets: Iterable[str]) -> str:
    """Also masks URLs that nobody gave us, such as the signed one to which a server redirects."""
    text = _QUERY_IN_TEXT.sub(rf"\1{MASK}", _without_passwords(text))
    for secret in sorted(filter(None, secrets), key=len, reverse=True):
        text = text.replace(secret, MASK)
    return text


def _split_query(path: str) -> tuple[str, str]:
    if not is_url(path):
        return path, ""
    path = _without_passwords(path)
    query = _QUERY.search(path)
    return (path[: query.end(1)], query[2]) if query else (path, "")


def _without_passwords(text: str) -> str:
    return _LONE_USER.sub(rf"\1{MASK}", _PASSWORD.sub(rf"\1{MASK}", text))


def _texts_in(option: object) -> Iterator[str]:
    if isinstance(option, (str, bytes)):
        yield os.fsdecode(option)
    elif isinstance(option, Mapping):
        yield from _texts_in([v for k, v in option.items() if not _PUBLIC_OPTION.search(str(k))])
    elif isinstance(option, (list, tuple)):
        for each in option:
            yield from _texts_in(each)
