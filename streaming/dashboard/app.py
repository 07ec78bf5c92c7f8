"""The dashboard's routes."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from importlib.resources import files
from pathlib import Path
from typing import Annotated

import msgspec
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware
from starlette.requests import Request
from starlette.responses import FileResponse, PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from interests.classifier import Classifier
from interests.client import Client
from interests.errors import UserError
from interests.model.versions import ModelFolder
from interests.profiles.connection import explained
from interests.settings import RedisSettings
from streaming.dashboard.guard import guard
from streaming.events.parser import MAX_QUERY_CHARS

HISTORY_SECONDS = 600
Send = Callable[[str, str], None]
"""Produces a user's query to Kafka."""


class Search(msgspec.Struct):
    query: Annotated[str, msgspec.Meta(max_length=MAX_QUERY_CHARS)]
    user: str = ""


class Sample(msgspec.Struct):
    at: int
    rate: float
    lag: int


class Dashboard:
    """Without `send`, which only the demo gives, no route changes anything."""

    def __init__(self, store: RedisSettings, model: str | None, send: Send | None = None) -> None:
        self._store, self._model, self._send = store, model, send
        self._history: deque[Sample] = deque(maxlen=HISTORY_SECONDS)
        self._classifiers: dict[str, Classifier] = {}
        with explained(store.redis):
            self._client = Client(store.redis, store.prefix, store.password)
        self._sample()
        if model:
            self._classifier()

    def app(self) -> Starlette:
        plotly = str(files("plotly") / "package_data" / "plotly.min.js")
        return Starlette(
            routes=[
                Route("/api/overview", self._overview),
                Route("/api/profile", self._profile),
                Route("/api/classify", self._classify, methods=["POST"]),
                Route("/api/search", self._search, methods=["POST"]),
                Route("/plotly.min.js", lambda _: FileResponse(plotly)),
                Mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True)),
            ],
            middleware=[Middleware(BaseHTTPMiddleware, dispatch=guard)],
            exception_handlers={
                UserError: lambda _, error: PlainTextResponse(str(error), 503),
                msgspec.DecodeError: lambda _, error: PlainTextResponse(str(error), 400),
                UnicodeError: lambda _, error: PlainTextResponse("Send UTF-8.", 400),
            },
            lifespan=self._sampling,
        )

    def _overview(self, _: Request) -> Response:
        with explained(self._store.redis):
            status = self._client.status()
        return _json(
            status=status,
            alive=bool(status and status.alive),
            history=list(self._history),
            can_classify=bool(self._model),
            can_send=bool(self._send),
        )

    def _profile(self, request: Request) -> Response:
        with explained(self._store.redis):
            profile = self._client.get(request.query_params.get("user", ""))
        return _json(profile=profile, weight_now=profile and profile.weight_at())

    async def _classify(self, request: Request) -> Response:
        search = msgspec.json.decode(await request.body(), type=Search)
        [result] = await asyncio.to_thread(lambda: self._classifier().classify([search.query], explain=True))
        return _json(result=result)

    async def _search(self, request: Request) -> Response:
        if not self._send:
            return PlainTextResponse("The dashboard is read-only outside the demo.", 403)
        search = msgspec.json.decode(await request.body(), type=Search)
        if not search.user.strip():
            return PlainTextResponse("Name the user who searches.", 400)
        await asyncio.to_thread(self._send, search.user, search.query)
        return _json()

    def _classifier(self) -> Classifier:
        """The folder's current version, which the stream also follows."""
        if not self._model:
            raise UserError("Start the dashboard with --model to try queries.")
        version = ModelFolder(self._model).current_version()
        classifier = self._classifiers.get(version) or Classifier(self._model, version)
        self._classifiers = {version: classifier}
        return classifier

    def _sample(self) -> None:
        with explained(self._store.redis):
            status = self._client.status()
        if status and status.alive and not (self._history and self._history[-1].at == status.at):
            self._history.append(Sample(status.at, status.rate, status.lag))

    @asynccontextmanager
    async def _sampling(self, _: Starlette) -> AsyncIterator[None]:
        async def every_second() -> None:
            while True:
                await asyncio.sleep(1)
                with suppress(UserError):  # The page reports an outage, and the chart shows the gap.
                    await asyncio.to_thread(self._sample)

        task = asyncio.create_task(every_second())
        yield
        task.cancel()
        self._client.close()


def _json(**fields: object) -> Response:
    return Response(msgspec.json.encode(fields), media_type="application/json")
