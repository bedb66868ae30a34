"""Showing a URL without its secrets. Cameras also put passwords in the path and the query."""

import re

# One slash is accepted, since a typing mistake or `Path` may have removed the other.
_URL = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+):/+(.*)", re.DOTALL)
_URL_IN_TEXT = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+://\S*[^\s:;,]")
_HOST_AND_PORT = re.compile(r"([\w.-]+|\[[\w:.%]+\])(:\d{1,5})?")


def scheme_of(name: str) -> str | None:
    return url[1].lower() if (url := _URL.fullmatch(name)) else None


def without_secrets(name: str) -> str:
    """Return only the scheme, host and port of a URL. Any other name is unchanged."""
    if not (url := _URL.fullmatch(name)):
        return name
    authority, *rest = re.split(r"[/?#]", url[2], maxsplit=1)
    host = authority.rpartition("@")[2]
    # With an @ further on, what looks like the host may be a piece of the password.
    is_certain = _HOST_AND_PORT.fullmatch(host) and "@" not in "".join(rest)
    return f"{url[1]}://{host if is_certain else '...'}"


def scrubbed(text: str) -> str:
    """Remove the secrets from every URL in a message that other code has written."""
    return _URL_IN_TEXT.sub(lambda url: without_secrets(url[0]), text)
