"""Showing a preview on a page. It is patient video, so only this machine's browser gets it."""

import asyncio
import socket
from importlib import resources
from threading import Thread

import cv2
from aiohttp import web
from aiohttp.typedefs import Handler

from whitener_edge.errors import MediaError
from whitener_edge.runtime.live.frame import Frame
from whitener_edge.runtime.live.preview import Preview

_HOST = "127.0.0.1"
_HEADERS = {
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Frame-Options": "DENY",
}
_JPEG_QUALITY = 95
_POLL_SECONDS, _POLLS_PER_REQUEST = 0.004, 60


class Page:
    def __init__(self, preview: Preview, port: int) -> None:
        self._preview = preview
        try:
            listener = socket.create_server((_HOST, port))
        except OSError as error:
            raise MediaError(
                f"port {port} is in use or not allowed; choose another --port"
            ) from error
        self.url = f"http://{_HOST}:{listener.getsockname()[1]}/"
        app = web.Application(middlewares=[_only_this_page])
        app.add_routes([web.get("/", _index), web.get("/frame.jpg", self._frame)])
        self._runner = web.AppRunner(app, shutdown_timeout=0.5)
        self._loop = asyncio.new_event_loop()
        self._thread = Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._listen(listener), self._loop).result()

    def close(self) -> None:
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _listen(self, listener: socket.socket) -> None:
        await self._runner.setup()
        await web.SockSite(self._runner, listener).start()

    async def _frame(self, request: web.Request) -> web.Response:
        """The newest picture, after a short wait for one other than `after`."""
        for _ in range(_POLLS_PER_REQUEST):
            frame = self._preview.current()
            if _tag(frame) != request.query.get("after"):
                break
            await asyncio.sleep(_POLL_SECONDS)
        settings = (cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY)
        content = cv2.imencode(".jpg", self._preview.render(frame), settings)[1].tobytes()
        return web.Response(
            body=content, content_type="image/jpeg", headers={"X-Frame": _tag(frame)}
        )


def _tag(frame: Frame | None) -> str:
    return str(frame and frame.captured)


async def _index(_: web.Request) -> web.Response:
    page = resources.files(__package__).joinpath("page.html").read_text("utf-8")
    return web.Response(text=page, content_type="text/html")


@web.middleware
async def _only_this_page(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Refuse other sites, also those that point a name of their own at this machine."""
    own_host = request.host.partition(":")[0] in (_HOST, "localhost")
    own_origin = request.headers.get("Origin") in (None, f"http://{request.host}")
    if not (own_host and own_origin):
        raise web.HTTPForbidden
    response = await handler(request)
    response.headers.update(_HEADERS)
    return response
