"""The routes: a page, and the JSON API under it."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from importlib.resources import files
from typing import Annotated, Any

from fastapi import Body, FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, HTMLResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from btdqn import __version__, settings
from btdqn.errors import BtdqnError
from btdqn.feeds.options import Option
from btdqn.outputs import SUMMARY
from btdqn.reports.pages import MOST_RUNS, page_of
from btdqn.web import removal, uploads
from btdqn.web.controls import JOB_OPTIONS, READING_OPTIONS, SETTINGS, as_typed
from btdqn.web.guard import guard, refusal
from btdqn.web.job_specs import JobSpec
from btdqn.web.jobs import Busy, Jobs
from btdqn.web.wording import wanted, with_labels
from btdqn.web.workspace import PRICE_FILES, Missing, Workspace

MOST_UPLOAD_BYTES = 256 * 2**20
DEFAULTS = {name: value for name, value in vars(settings.Settings()).items() if value is not None}
BRIEF = ("id", "started", "state", "stage", "done", "total")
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
        app.add_exception_handler(kind, partial(_explain, space))

    @app.get("/api/files")
    def list_files() -> dict[str, Any]:
        """The price files, agents and runs in the folder."""
        return space.listing()

    @app.put("/api/data/{name:path}", status_code=201)
    async def upload(name: str, request: Request, folder: str = uploads.UPLOADS) -> dict[str, str]:
        """Keep the body as a price file. If another has its name, it goes to a numbered folder beside that."""
        if int(request.headers.get("content-length", 0)) > most_upload_bytes:
            raise uploads.TooLarge(most_upload_bytes)
        return {"name": space.name(await uploads.receive(space, folder, name, request.stream(), most_upload_bytes))}

    @app.post("/api/folders", status_code=201)
    async def make_folder(name: Annotated[str, Body(embed=True)]) -> dict[str, str]:
        """Make an empty folder to upload a universe to. A name that is taken gets a number."""
        return {"name": space.name(uploads.new_folder(space, name))}

    @app.post("/api/remove")
    def remove(
        names: Annotated[list[str], Body(min_length=1)], confirm: Annotated[str | None, Body()] = None
    ) -> dict[str, Any]:
        """Say which files would go. With that answer's `token` as `confirm`, remove them."""
        return removal.remove(space, names, confirm, jobs.inputs())

    @app.get("/api/controls")
    def list_controls() -> dict[str, Any]:
        """The reading options, the settings and each kind of job's options, as the page shows them."""
        presets = {"": DEFAULTS} | {one["name"]: one["settings"] for one in list_presets()}
        return {
            "groups": {
                group: [_control(name, option) for name, option in options.items()]
                for group, options in ({"reading": READING_OPTIONS, "settings": SETTINGS} | JOB_OPTIONS).items()
            },
            "presets": {
                preset: {name: as_typed(SETTINGS[name], value) for name, value in values.items()}
                for preset, values in presets.items()
            },
            "most_compared": MOST_RUNS,
            "price_files": PRICE_FILES,
        }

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
        """Start a check, a training, a backtest, a walk-forward run, a study or a decision."""
        return jobs.start(spec)

    @app.get("/api/jobs")
    def list_jobs(brief: bool = False) -> list[dict[str, Any]]:
        """The jobs since the app started, newest first. `brief` gives only their progress."""
        return [{key: job[key] for key in BRIEF} if brief else job for job in jobs.all()]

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

    @app.get("/", include_in_schema=False)
    def show_page() -> FileResponse:
        return FileResponse(f"{STATIC}/index.html")

    app.mount("/static", StaticFiles(directory=STATIC))
    return app


def _control(name: str, option: Option) -> dict[str, Any]:
    about = {key: getattr(option, key) for key in ("label", "meaning", "hint", "percent", "repeated")}
    return {"name": name, "kind": option.kind.__name__.lower(), "choices": list(option.choices.items()), **about}


def _fault(fault: dict[str, Any]) -> tuple[str, str]:
    """For a program, and for the page, where only a number can be of the wrong kind."""
    place = [*map(str, fault["loc"][1:])]  # for a job's option: its kind, then its name
    said = f"{'.'.join(place) or 'The body'}: {fault['msg']}."
    option = JOB_OPTIONS.get(place[0], {}).get(place[-1]) if place else None
    return said, wanted(option, fault["input"]) if option and option.kind in (int, float) else said


def _explain(space: Workspace, request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return refusal(request, error.status_code, error.detail)
    if isinstance(error, RequestValidationError):
        said, shown = zip(*map(_fault, error.errors()), strict=True)
        return refusal(request, 400, " ".join(said), " ".join(shown))
    statuses: dict[type, int] = {Missing: 404, uploads.TooLarge: 413, Busy: 429}
    status = 500 if isinstance(error, OSError) else statuses.get(type(error), 400)
    words = with_labels(error) if isinstance(error, BtdqnError) else str(error)
    return refusal(request, status, space.relative(str(error)), space.relative(words))
