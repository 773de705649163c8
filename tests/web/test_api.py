import json
import shlex
import socket
import subprocess
import sys
import time

import pytest
from click.testing import CliRunner
from fastapi.testclient import TestClient

import btdqn
from btdqn import web
from btdqn.cli import main
from btdqn.reports.pages import save_run
from btdqn.web.app import make_app
from tests.reports.made import FAST, scripted

ENDLESS = {"kind": "train", "data": ["data/X.csv"], "settings": {"episodes": 20, "updates": 10**7}}


@pytest.fixture
def api(folder, prices):
    with TestClient(make_app(folder, most_upload_bytes=len(prices)), base_url="http://127.0.0.1:5000") as client:
        assert client.put("/api/data/X.csv", content=prices).json() == {"name": "data/X.csv"}
        yield client


def until(api, job, reached=lambda job: False):
    while job["state"] == "running" and not reached(job):
        time.sleep(0.05)
        job = api.get(f"/api/jobs/{job['id']}").json()
    return job


def contents(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*"))


def test_a_run_gives_what_its_command_gives(api, folder, monkeypatch):
    spec = {"kind": "run", "data": ["data/X.csv"], "folds": 1, "settings": FAST | {"hidden": [8], "fee": "0.2%"}}
    job = until(api, api.post("/api/jobs", json=spec | {"reading": {"start": "2000-01-03"}}).json())
    assert (job["state"], job["output"]) == ("done", "runs/X"), job
    summary, listed = api.get("/api/summary?run=runs/X").json(), api.get("/api/files").json()
    assert [[one["name"] for one in listed[kind]] for kind in ("data", "agents", "runs")] == [
        ["data/X.csv"],
        ["runs/X/agent.safetensors"],
        ["runs/X"],
    ]
    monkeypatch.chdir(folder)
    again = json.loads(CliRunner().invoke(main, [*shlex.split(summary["command"])[1:], "--json", "--workers=1"]).stdout)
    for key in ("agent", "benchmark", "settings", "folds", "verdict"):
        assert again[key] == summary[key]


def test_jobs_are_limited_and_cancelling_ends_their_processes(api, folder):
    first, second = (api.post("/api/jobs", json=ENDLESS).json() for _ in range(2))
    refused = api.post("/api/jobs", json=ENDLESS)
    assert refused.status_code == 429 and "cancel one" in refused.json()["error"]
    assert api.delete(f"/api/jobs/{second['id']}").json()["state"] == "cancelled"
    training = until(api, first, lambda job: job["total"])
    assert (training["state"], training["stage"], training["total"]) == ("running", "Episodes", 20)
    assert api.get("/api/files").status_code == 200
    assert api.delete(f"/api/jobs/{first['id']}").json()["state"] == "cancelled"
    assert contents(folder) == ["data", "data/X.csv"]
    assert api.post("/api/jobs", json=ENDLESS).status_code == 202


def test_no_process_outlives_its_job_or_the_app(folder, prices, monkeypatch):
    started, popen = [], subprocess.Popen
    monkeypatch.setattr(subprocess, "Popen", lambda *args, **more: started.append(popen(*args, **more)) or started[-1])
    with TestClient(make_app(folder), base_url="http://localhost") as api:
        api.put("/api/data/X.csv", content=prices)
        cancelled, killed = (api.post("/api/jobs", json=ENDLESS).json() for _ in range(2))
        api.delete(f"/api/jobs/{cancelled['id']}")
        assert [process.poll() is None for process in started] == [False, True]
        started[1].kill()
        assert "process ended" in until(api, killed)["message"]
        api.post("/api/jobs", json=ENDLESS)
    assert started[2].poll() is not None and contents(folder) == ["data", "data/X.csv"]


def test_uploads_replace_nothing_and_are_limited(api, folder, prices):
    assert api.put("/api/data/X.csv", content=b"other").json() == {"name": "data/X-2.csv"}
    assert api.put("/api/data/big.csv", content=prices + b"\n").status_code == 413
    assert api.put("/api/data/big.csv", content=iter([prices, b"\n"])).status_code == 413
    for name, body in (("a.py", b"1"), (".a.csv", b"1"), ("a" * 300 + ".csv", b"1"), ("a:b.csv", b"1"), ("a.csv", b"")):
        assert api.put(f"/api/data/{name}", content=body).status_code == 400
    assert contents(folder) == ["data", "data/X-2.csv", "data/X.csv"]
    assert (folder / "data/X.csv").read_bytes() == prices


@pytest.mark.parametrize(
    ("change", "status", "message"),
    [
        ({"data": ["../secret.csv"]}, 400, "not a name inside"),
        ({"data": ["/secret.csv"]}, 400, "not a name inside"),
        ({"data": ["synthetic:trend"]}, 400, "not a name inside"),
        ({"data": ["~/secret.csv"]}, 404, "There is no file"),
        ({"data": []}, 400, "at least 1"),
        ({"name": "../agent"}, 400, "slash"),
        ({"preset": "btc"}, 400, "no preset"),
        ({"settings": {"train_on": "../secret.csv"}}, 400, "no setting 'train_on'"),
        ({"settings": {"fee": 1}}, 400, "fee must be"),
        ({"reading": {"tz": "Mars"}}, 400, "not a time zone"),
        ({"speed": 1}, 400, "speed"),
        ({"name": "a" * 2**20}, 413, "at most"),
    ],
)
def test_a_bad_job_is_refused_before_it_starts(api, change, status, message):
    answer = api.post("/api/jobs", json=ENDLESS | change)
    assert answer.status_code == status and message in answer.json()["error"]
    assert api.get("/api/jobs").json() == []


def test_links_do_not_lead_out_of_the_folder(api, folder, tmp_path, prices):
    outside = tmp_path / "outside"
    save_run(scripted(), outside)
    save_run(scripted(), folder / "own")
    assert api.get("/report?run=own").status_code == 200
    (folder / "link.csv").symlink_to(outside / "equity.csv")
    (folder / "agents").symlink_to(outside)
    (folder / "own/bars.parquet").unlink()
    (folder / "own/bars.parquet").symlink_to(outside / "bars.parquet")
    answers = [api.get(f"{route}?run={run}") for route in ("/report", "/api/summary") for run in ("agents", "own")]
    answers += [api.post("/api/jobs", json=spec) for spec in (ENDLESS, {"kind": "check", "data": ["link.csv"]})]
    assert all("not a name inside" in answer.json()["error"] for answer in answers)
    assert [one["name"] for one in api.get("/api/files").json()["data"]] == ["data/X.csv"]


@pytest.mark.parametrize(
    "headers",
    [{"host": "site.test"}, {"host": "localhost.site.test"}, {"origin": "null"}, {"origin": "http://127.0.0.1:5001"}],
)
def test_other_sites_are_refused(api, folder, headers):
    assert api.get("/api/files", headers=headers).status_code == 403
    assert api.put("/api/data/Y.csv", content=b"1", headers=headers).status_code == 403
    assert api.get("/api/files", headers={"origin": "http://127.0.0.1:5000"}).status_code == 200
    assert not (folder / "data/Y.csv").exists()


def test_the_manual_names_every_route(api, pytestconfig):
    manual = (pytestconfig.rootpath / "docs/web.md").read_text(encoding="utf-8")
    for path, methods in api.get("/api/openapi.json").json()["paths"].items():
        assert all(f"`{method.upper()} {path}" in manual for method in methods)


def test_serve_says_what_is_wrong(folder, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(btdqn.BtdqnError, match="--port"):
        web.serve(folder, taken.getsockname()[1])
    with pytest.raises(btdqn.BtdqnError, match="There is no folder"):
        web.serve(folder / "nowhere", 0)
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    with pytest.raises(btdqn.BtdqnError, match=r'In a clone of btdqn, run: pip install "\.\[web\]"'):
        web.serve(folder, 0)
