"""The routes: a page, and the JSON API under it."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.resources import files
from typing import Annotated, Any

from fastapi import FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, HTMLResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from btdqn import __version__, settings
from btdqn.errors import BtdqnError
from btdqn.outputs import SUMMARY
from btdqn.reports.pages import page_of
from btdqn.storage import replacing
from btdqn.web.guard import guard, refusal
from btdqn.web.job_specs import JobSpec
from btdqn.web.jobs import Busy, Jobs
from btdqn.web.workspace import PRICE_FILES, Missing, Workspace, of_kind

MOST_UPLOAD_BYTES = 256 * 2**20
STATIC = str(files("btdqn.web") / "static")


def make_app(folder: str | os.PathLike[str], most_upload_bytes: int = MOST_UPLOAD_BYTES) -> FastAPI:
    space = Workspace(folder)
    jobs = Jobs(space)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        yield
        jobs.close()

    # FastAPI's own documentation pages would load their scripts from the internet.
    about: dict[str, Any] = {"title": "btdqn", "version": __version__, "docs_url": None, "redoc_url": None}
    app = FastAPI(openapi_url="/api/openapi.json", lifespan=lifespan, **about)
    app.middleware("http")(guard)
    for kind in (BtdqnError, OSError, ClientDisconnect, HTTPException, RequestValidationError):
        app.add_exception_handler(kind, _explain)

    @app.get("/api/files")
    def list_files() -> dict[str, Any]:
        """The price files, agents and runs in the folder."""
        return space.listing()

    @app.put("/api/data/{name}", status_code=201)
    async def upload(name: str, request: Request) -> dict[str, str]:
        """Keep the body as a price file in data/. A name that is taken gets a number."""
        ending = of_kind(space.path(name), PRICE_FILES).name.partition(".")
        incoming = space.root / f".upload-{os.urandom(8).hex()}"
        too_big = HTTPException(413, f"An upload may be {most_upload_bytes:,} bytes. Copy the file into the folder.")
        if int(request.headers.get("content-length", 0)) > most_upload_bytes:
            raise too_big
        try:
            with incoming.open("xb") as stream:
                async for chunk in request.stream():
                    if stream.tell() + len(chunk) > most_upload_bytes:
                        raise too_big
                    stream.write(chunk)
            if not incoming.stat().st_size:
                raise HTTPException(400, f"{name} is empty. Export or download it again.")
            # Nothing is awaited from here on, so two uploads cannot take the same name.
            place = space.unused("data", ending[0], "".join(ending[1:]))
            with replacing(place) as scratch:
                incoming.replace(scratch)
        finally:
            incoming.unlink(missing_ok=True)
        return {"name": space.name(place)}

    @app.get("/api/presets")
    def list_presets() -> list[dict[str, Any]]:
        """The five published systems, with their settings."""
        paths = {name: settings.preset_path(name) for name in settings.preset_names()}
        return [
            {"name": name, "about": settings.preset_about(name), "settings": settings.read_toml(path)}
            for name, path in paths.items()
        ]

    @app.post("/api/jobs", status_code=202)
    def start_job(spec: JobSpec) -> dict[str, Any]:
        """Start a check, a training, a backtest or a walk-forward run."""
        return jobs.start(spec)

    @app.get("/api/jobs")
    def list_jobs() -> list[dict[str, Any]]:
        """The jobs since the app started, newest first."""
        return jobs.all()

    @app.get("/api/jobs/{number}")
    def show_job(number: int) -> dict[str, Any]:
        return jobs.one(number)

    @app.delete("/api/jobs/{number}")
    def cancel_job(number: int) -> dict[str, Any]:
        return jobs.cancel(number)

    @app.get("/api/summary")
    def show_summary(run: str) -> FileResponse:
        """A run's summary.json."""
        return FileResponse(space.run(run) / SUMMARY)

    @app.get("/report", response_class=HTMLResponse)
    def show_report(run: Annotated[list[str], Query()]) -> Response:
        """The report of one run, or the comparison of several."""
        # Built anew: a report.html from elsewhere would run its scripts with the app's rights.
        return HTMLResponse(page_of([space.run(name) for name in run]).encode(errors="replace"))

    @app.get("/style.css", include_in_schema=False)
    def show_style() -> FileResponse:
        return FileResponse(str(files("btdqn.reports") / "templates" / "style.css"))

    @app.get("/", include_in_schema=False)
    def show_page() -> FileResponse:
        return FileResponse(f"{STATIC}/index.html")

    app.mount("/static", StaticFiles(directory=STATIC))
    return app


def _explain(request: Request, error: Exception) -> Response:
    """Every refusal has the one form, {"error": message}."""
    if isinstance(error, HTTPException):
        return refusal(error.status_code, error.detail)
    if isinstance(error, RequestValidationError):
        faults = (f"{'.'.join(map(str, one['loc'][1:])) or 'The body'}: {one['msg']}." for one in error.errors())
        return refusal(400, " ".join(faults))
    statuses: dict[type, int] = {Missing: 404, Busy: 429}
    return refusal(500 if isinstance(error, OSError) else statuses.get(type(error), 400), str(error))
