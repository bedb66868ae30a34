"""Naming a URL without its secrets. Cameras keep those in the path and the query too."""

import re

# One slash is enough: a typing slip, or `Path`, may have taken the other.
_URL = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+):/+(.*)", re.DOTALL)
_URL_IN_TEXT = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+://\S*[^\s:;,]")
_HOST_AND_PORT = re.compile(r"([\w.-]+|\[[\w:.%]+\])(:\d{1,5})?")


def scheme_of(name: str) -> str | None:
    return url[1].lower() if (url := _URL.fullmatch(name)) else None


def without_secrets(name: str) -> str:
    """Of a URL, only the scheme, host and port. Any other name is left as it is."""
    if not (url := _URL.fullmatch(name)):
        return name
    authority, *rest = re.split(r"[/?#]", url[2], maxsplit=1)
    host = authority.rpartition("@")[2]
    # With an @ further on, what looks like the host may be a piece of the password.
    is_certain = _HOST_AND_PORT.fullmatch(host) and "@" not in "".join(rest)
    return f"{url[1]}://{host if is_certain else '...'}"


def scrubbed(text: str) -> str:
    """For a message that another library, or the integrator, has written."""
    return _URL_IN_TEXT.sub(lambda url: without_secrets(url[0]), text)
