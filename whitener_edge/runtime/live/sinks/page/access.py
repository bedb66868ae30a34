"""Who may use the page. It shows patient video, and controls what a doctor sees."""

import hmac
import ipaddress
import secrets
import socket

from aiohttp import web

from whitener_edge.errors import ArgumentError

_SHORTEST_TOKEN = 16


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def _is_loopback(host: str) -> bool:
    return address.is_loopback if (address := _address(host)) else host == "localhost"


class Access:
    def __init__(self, host: str, token: str | None) -> None:
        if token is None and not _is_loopback(host):
            raise ArgumentError(
                f"other machines could watch a page at {host or 'any address'}, so it needs a "
                f"token; set WHITENER_EDGE_TOKEN to {_SHORTEST_TOKEN} or more random characters"
            )
        if token is not None and not (
            len(token) >= _SHORTEST_TOKEN and all("!" <= each <= "~" for each in token)
        ):
            raise ArgumentError(
                f"the token must have {_SHORTEST_TOKEN} or more ASCII characters, and no spaces"
            )
        # Every user of this machine can reach loopback, so that needs a token too.
        self.token, self._is_public = token or secrets.token_urlsafe(), not _is_loopback(host)
        machine = socket.gethostname().lower()
        self._names = {host.lower(), machine, f"{machine}.local"}

    def is_own_page(self, request: web.Request) -> bool:
        """Reject requests from other sites, also those that use DNS rebinding."""
        try:
            host = (request.url.host or "").lower()
        except ValueError:
            return False
        is_own_host = _is_loopback(host) or (
            self._is_public and (host in self._names or _address(host) is not None)
        )
        is_own_origin = request.headers.get("Origin") in (None, f"http://{request.host}")
        # An <img> sends no Origin. A link from elsewhere may still lead to the page itself.
        fetched_by = request.headers.get("Sec-Fetch-Site", "none")
        is_own_fetch = request.path == "/" or fetched_by in ("same-origin", "none")
        return is_own_host and is_own_origin and is_own_fetch

    def has_token(self, request: web.Request) -> bool:
        given = request.headers.get("Authorization", "").encode(errors="replace")
        return hmac.compare_digest(given, f"Bearer {self.token}".encode())
