"""The browser page, as a sink."""

import asyncio
import math
import socket
import time
from contextlib import suppress
from dataclasses import asdict
from importlib import resources
from threading import Thread

from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic import BaseModel, Field, ValidationError

from whitener_edge.arguments import checked_count, checked_number
from whitener_edge.errors import MediaError, WhitenerError
from whitener_edge.frames.blend import Box, Region
from whitener_edge.runtime.live.frame import Frame
from whitener_edge.runtime.live.sinks.base import Controls, Sink
from whitener_edge.runtime.live.sinks.page.access import Access
from whitener_edge.runtime.live.sinks.page.pictures import Look, Pictures

_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; "
        "img-src data:; connect-src 'self'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_SECONDS_PER_REQUEST = 0.2
_SECONDS_TO_TELL_THE_END = 0.8  # a browser asks for the state twice a second
_ANY_ADDRESS = ("", "0.0.0.0", "::")


class _Wanted(BaseModel):
    after: int | None = None
    number: int = -1


class _Settings(BaseModel, extra="forbid", strict=True):
    strength: float = Field(1, ge=0, le=1)
    chroma_strength: float | None = Field(None, ge=0, le=1)
    temporal_strength: float = Field(1, ge=0, le=1)
    region: Box | None = None
    bypass: bool = False


class Page(Sink):
    """A browser page with the picture, controls and stats. It listens as soon as it is created.

    Args:
        host: the address to listen on. Any address but loopback needs a `token`.
        port: the TCP port. 0 takes a free one.
        token: a secret of 16 or more characters that viewers must give. By default a random one is
            made, and is included in `url`.
        split: where the before-and-after slider starts, from 0 (all denoised) to 1.

    Attributes:
        url: the address to open.

    Raises:
        ArgumentError: an argument is wrong, or the host needs a token.
        OSError: the address cannot be used.
    """

    name = "page"
    _draws = True

    def __init__(
        self, host: str = "127.0.0.1", port: int = 0, token: str | None = None, split: float = 0
    ) -> None:
        self._access = Access(host, token)
        split = checked_number("split", split, 0, 1)
        port = checked_count("port", port, 0, 65535) or 0
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            self._listener = socket.create_server((host, port), family=family)
        except OSError as error:
            raise MediaError(
                f"port {port} at {host} is in use or not allowed; choose another --port or --host"
            ) from error
        shown = (
            socket.gethostname() if host in _ANY_ADDRESS else f"[{host}]" if ":" in host else host
        )
        self.url = f"http://{shown}:{self._listener.getsockname()[1]}/"
        self.url += "" if token else f"#token={self._access.token}"
        self._html = _html(split)
        self._pictures = Pictures()
        self._newest: tuple[int, Frame | None] = (0, None)
        self._asked_at, self._has_ended = -math.inf, False
        self._thread: Thread | None = None

    def attach(self, controls: Controls) -> None:
        self._controls = controls
        self._loop = asyncio.new_event_loop()
        self._arrived, self._closing = asyncio.Event(), asyncio.Event()
        self._thread = Thread(
            target=self._loop.run_until_complete,
            args=(self._serve(),),
            name="whitener-page",
            daemon=True,
        )
        self._thread.start()

    def write(self, frame: Frame) -> None:
        """Keep the frame. It is encoded only when a browser asks for it."""
        self._newest = self._newest[0] + 1, frame
        self._loop.call_soon_threadsafe(self._arrived.set)

    def close(self) -> None:
        thread, self._thread, self._newest = self._thread, None, (0, None)
        self._has_ended = True
        if thread:
            if time.monotonic() - self._asked_at < 2 * _SECONDS_TO_TELL_THE_END:
                time.sleep(_SECONDS_TO_TELL_THE_END)
            self._loop.call_soon_threadsafe(self._closing.set)
            thread.join()
            self._loop.close()
        self._pictures = Pictures()
        self._listener.close()

    async def _serve(self) -> None:
        app = web.Application(middlewares=[self._guarded], client_max_size=1000)
        app.router.add_get("/", self._index)
        app.router.add_get("/frame.jpg", self._picture)
        app.router.add_get("/held.png", self._held)
        app.router.add_get("/state", self._state)
        app.router.add_post("/state", self._change)
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.5)
        await runner.setup()
        await web.SockSite(runner, self._listener).start()
        await self._closing.wait()
        await runner.cleanup()

    @web.middleware
    async def _guarded(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        if not self._access.is_own_page(request):
            raise web.HTTPForbidden
        if self._access.has_token(request):
            response = await handler(request)
        else:
            # The page itself holds no patient data, so it is served without a token.
            response = await self._index(request) if request.path == "/" else web.Response()
            response.set_status(401)
            response.headers["WWW-Authenticate"] = "Bearer"
        response.headers.update(_HEADERS)
        return response

    async def _index(self, _: web.Request) -> web.Response:
        return web.Response(text=self._html, content_type="text/html")

    async def _picture(self, request: web.Request) -> web.Response:
        """The newest picture, after a short wait for one other than `after`."""
        wanted = _parsed(_Wanted, dict(request.query))
        self._arrived.clear()
        if self._newest[0] == wanted.after:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._arrived.wait(), _SECONDS_PER_REQUEST)
        encoded = self._pictures.live(*self._newest, _parsed(Look, dict(request.query)))
        return web.Response(body=encoded.content, headers=encoded.headers)

    async def _held(self, request: web.Request) -> web.Response:
        query = dict(request.query)
        if not (
            encoded := self._pictures.held(_parsed(_Wanted, query).number, _parsed(Look, query))
        ):
            raise web.HTTPGone
        return web.Response(body=encoded.content, headers=encoded.headers)

    async def _state(self, _: web.Request) -> web.Response:
        self._asked_at = time.monotonic()
        settings = {name: getattr(self._controls, name) for name in _Settings.model_fields}
        return web.json_response(
            asdict(self._controls.stats) | settings | {"ended": self._has_ended}
        )

    async def _change(self, request: web.Request) -> web.Response:
        # A form on another site cannot send this content type.
        if request.content_type != "application/json":
            raise web.HTTPUnsupportedMediaType
        settings = _parsed(_Settings, await request.read())
        try:
            if settings.region and (frame := self._newest[1]):
                Region.checked(settings.region).check_inside(*frame.raw.shape[:2])
            elif settings.region:
                raise web.HTTPBadRequest(text="a region can be set once there is a picture")
        except WhitenerError as error:
            raise web.HTTPBadRequest(text=str(error)) from error
        for name, value in settings.model_dump(exclude_unset=True).items():
            setattr(self._controls, name, value)
        return await self._state(request)


def _html(split: float) -> str:
    """Return the page as one file, since a browser could not send the token for a second one."""
    page, style, script = (
        resources.files(__package__).joinpath(f"page.{kind}").read_text("utf-8")
        for kind in ("html", "css", "js")
    )
    return (
        page.replace("{{split}}", str(split))
        .replace("{{style}}", style)
        .replace("{{script}}", script)
    )


def _parsed[Form: BaseModel](form: type[Form], given: bytes | dict[str, str]) -> Form:
    try:
        return form.model_validate_json(given) if isinstance(given, bytes) else form(**given)
    except ValidationError as error:
        first = error.errors()[0]
        raise web.HTTPBadRequest(text=": ".join([*map(str, first["loc"]), first["msg"]])) from error
