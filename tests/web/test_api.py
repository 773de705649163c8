import json
import shlex
import shutil
import socket
import sys
import time

import pytest
from click.testing import CliRunner
from fastapi.testclient import TestClient

import btdqn
from btdqn import web
from btdqn.cli import main
from btdqn.reports.pages import save_run
from btdqn.storage import claimed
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
        time.sleep(0.02)
        job = api.get(f"/api/jobs/{job['id']}").json()
    return job


def contents(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*"))


def test_a_run_gives_what_its_command_gives(api, folder, monkeypatch):
    for seed, name in enumerate(["data/index.csv", "data/watched.csv"], 1):
        btdqn.read_bars(f"synthetic:trend,bars=900,seed={seed}").to_csv(folder / name, index_label="time")
    spec = {"kind": "run", "data": ["data/X.csv"], "folds": 1, "settings": FAST | {"hidden": [8], "fee": "0.2%"}}
    spec |= {"test_share": 0.4, "gap": 3, "rolling": True, "continuing": False, "benchmark": "data/index.csv"}
    reading = {"start": "2000-01-03", "tickers": "X", "trust": "2000-01-05, 2000-01-06", "adjust": False}
    reading |= {"watch": ["data/watched.csv"], "delay": "2h"}
    job = until(api, api.post("/api/jobs", json=spec | {"reading": reading}).json())
    assert (job["state"], job["output"]) == ("done", "runs/X"), job
    summary, listed = api.get("/api/summary?run=runs/X").json(), api.get("/api/files").json()
    assert [[one["name"] for one in listed[kind]] for kind in ("data", "agents", "runs")] == [
        ["data/index.csv", "data/watched.csv", "data/X.csv"],
        ["runs/X/agent.safetensors"],
        ["runs/X"],
    ]
    monkeypatch.chdir(folder)
    again = json.loads(CliRunner().invoke(main, [*shlex.split(summary["command"])[1:], "--json", "--workers=1"]).stdout)
    assert summary["folding"] == {"folds": 1, "test_share": 0.4, "rolling": True, "gap": 3, "continuing": False}
    assert "watched_2h_late" in summary["settings"]["columns"] and "--benchmark ./data/index.csv" in summary["command"]
    for key in ("agent", "benchmark", "settings", "folds", "folding", "verdict"):
        assert again[key] == summary[key]


def test_a_backtest_that_does_not_mention_seen_bars_trades_them_and_a_run_can_train_elsewhere(api, folder):
    btdqn.train(folder / "data/X.csv", **FAST).save(folder / "a.safetensors")
    btdqn.read_bars("synthetic:trend,bars=600,seed=1").to_csv(folder / "Y.csv", index_label="time")
    specs = [{"kind": "backtest", "agent": "a.safetensors"}, {"kind": "run", "train_on": ["Y.csv"], "settings": FAST}]
    jobs = [api.post("/api/jobs", json=spec | {"data": ["data/X.csv"]}).json() for spec in specs]
    tested, ran = (btdqn.load_run(folder / until(api, job)["output"]) for job in jobs)
    assert (tested.summary["sample"], ran.agent.assets) == ("in-sample", ("Y",))


def test_a_study_gives_what_its_command_gives_and_can_be_cancelled(api, folder, monkeypatch):
    spec = {"kind": "tune", "data": ["data/X.csv"], "folds": 1, "trials": 2, "holdout": 0.3, "settings": FAST}
    endless = api.post("/api/jobs", json=spec | {"trials": 1000}).json()
    assert until(api, endless, lambda job: job["stage"] == "Trials")["total"] == 1000
    assert api.delete(f"/api/jobs/{endless['id']}").json()["state"] == "cancelled"
    assert contents(folder) == ["data", "data/X.csv"]

    job = until(api, api.post("/api/jobs", json=spec).json())
    assert (job["state"], job["output"]) == ("done", "runs/X"), job
    assert [one["name"] for one in api.get("/api/files").json()["agents"]] == ["runs/X/agent.safetensors"]
    assert 'id="tuning"' in api.get("/report?run=runs/X").text
    summary = api.get("/api/summary?run=runs/X").json()
    monkeypatch.chdir(folder)
    for out in ("runs/again", "runs/X"):  # anew, and resumed where the app has put it
        words = [*shlex.split(summary["command"])[1:-1], out, "--json", "--workers=1"]
        again = json.loads(CliRunner().invoke(main, words).stdout)
        assert (again["tuning"], again["agent"], again["bars"]) == (summary["tuning"], summary["agent"], 270)


def test_two_versions_of_a_file_are_not_traded_as_two_assets(api):
    newer = api.put("/api/data/X.csv", content=b"other").json()["name"]
    for sources in ({"data": ["data/X.csv", newer]}, {"data": ["data", newer]}, {"train_on": ["data", newer]}):
        shown = api.post("/api/jobs", json={"kind": "run", "data": ["data"]} | sources).json()["shown"]
        assert shown.startswith(f"data/X.csv and {newer} are both X") and "Untick" in shown


def test_orders_for_a_past_bar_say_to_clear_it(api, folder):
    btdqn.train(folder / "data/X.csv", **FAST).save(folder / "a.safetensors")
    spec = {"kind": "decide", "data": ["data/X.csv"], "agent": "a.safetensors"}
    jobs = [api.post("/api/jobs", json=spec | {"reading": {"end": end}}).json() for end in ("2000-01-31", None)]
    cut, old = (until(api, job)["shown"]["lines"][0]["text"] for job in jobs)
    assert "“Last bar”" in cut and "Update it" not in cut and "“Last bar”" not in old


@pytest.mark.parametrize(
    ("change", "shown"),
    [
        ({"kind": "run", "folds": "abc"}, "“Folds”: give a whole number from 1 to 1,000, not 'abc'."),
        ({"kind": "run", "gap": "-1"}, "“Gap”: give a whole number of 0 or more, not '-1'."),
        ({"kind": "tune", "trials": "0"}, "“Trials to search”: give a whole number from 1 to 100,000, not '0'."),
        (
            {"kind": "decide", "agent": "a", "cash": "5,000"},
            "“Cash”: give a number such as 5000 or 0.5, with no comma, not '5,000'.",
        ),
    ],
)
def test_a_bad_number_is_told_in_the_apps_words(api, change, shown):
    assert api.post("/api/jobs", json={"data": ["data/X.csv"]} | change).json()["shown"] == shown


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


def test_no_process_outlives_its_job_or_the_app(folder, prices, processes):
    with TestClient(make_app(folder), base_url="http://localhost") as api:
        api.put("/api/data/X.csv", content=prices)
        cancelled, killed = (api.post("/api/jobs", json=ENDLESS).json() for _ in range(2))
        api.delete(f"/api/jobs/{cancelled['id']}")
        assert [process.poll() is None for process in processes] == [False, True]
        processes[1].kill()
        assert "process ended" in until(api, killed)["message"]
        api.post("/api/jobs", json=ENDLESS)
    assert processes[2].poll() is not None and contents(folder) == ["data", "data/X.csv"]


def test_uploads_replace_nothing_and_are_limited(api, folder, prices):
    assert api.put("/api/data/X.csv", content=b"other").json() == {"name": "data/version-2/X.csv"}
    again = [api.put("/api/data/X.csv", content=body).json()["name"] for body in (prices, b"other")]
    assert again == ["data/X.csv", "data/version-2/X.csv"]
    assert api.put("/api/data/big.csv", content=prices + b"\n").status_code == 413
    assert api.put("/api/data/big.csv", content=iter([prices, b"\n"])).status_code == 413
    for name, body in (("a.py", b"1"), ("a.csv", b""), ("a.csv?folder=data/..", b"1")):
        assert api.put(f"/api/data/{name}", content=body).status_code == 400
    assert api.put("/api/data/a.csv?folder=.", content=b"1").status_code == 404
    assert contents(folder) == ["data", "data/X.csv", "data/version-2", "data/version-2/X.csv"]
    assert (folder / "data/X.csv").read_bytes() == prices


@pytest.mark.parametrize(
    ("name", "kept"),
    [
        (".a.csv", "a.csv"),
        ("BTC:USDT.csv", "BTC_USDT.csv"),
        ("..%2F..%2Fa%5Cb%00.CSV", "_.._a_b_.CSV"),
        ("é" * 300 + ".csv.gz", "é" * 96 + ".csv.gz"),
        (".csv", "prices.csv"),
        ("summary.json", "summary.json"),
    ],
)
def test_an_odd_name_is_cleaned(api, name, kept):
    assert api.put(f"/api/data/{name}", content=b"1").json() == {"name": f"data/{kept}"}
    assert {one["name"] for one in api.get("/api/files").json()["data"]} == {"data/X.csv", f"data/{kept}"}


def removed(api, *names):
    token = api.post("/api/remove", json={"names": names}).json()["token"]
    return api.post("/api/remove", json={"names": names, "confirm": token}).json()


def test_removing_a_run_or_a_folder_keeps_whatever_else_is_in_it(api, folder):
    for run in ("plain", "annotated"):
        save_run(scripted(), folder / run)
    (folder / "data/inner").mkdir()
    for name in ("annotated/notes.txt", "annotated/trades.csv", "data/inner/Y.csv", "data/notes.md"):
        (folder / name).write_text("mine")
    assert "part of the run plain" in api.post("/api/remove", json={"names": ["plain/equity.csv"]}).json()["error"]
    kept = ["annotated/notes.txt", "annotated/trades.csv", "data/inner", "data/notes.md"]
    assert removed(api, "plain", "annotated", "data")["kept"] == kept
    assert contents(folder) == sorted(["annotated", "data", "data/inner/Y.csv", *kept])


def test_a_paper_run_that_is_removed_keeps_what_it_resumes_from(api, folder, pytestconfig):
    shutil.copytree(pytestconfig.rootpath / "tests/stored/format-3/paper", folder / "paper")
    assert removed(api, "paper")["kept"] == ["paper/agent.safetensors", "paper/agents", "paper/journal.jsonl"]
    agents = api.get("/api/files").json()["agents"]
    assert [api.post("/api/remove", json={"names": [one["name"]]}).status_code for one in agents] == [400, 400]


@pytest.mark.parametrize("stored", ["format-3/paper", "0.1.0/study"])
def test_what_a_run_resumes_from_is_listed_as_that_run_and_goes_when_removed_again(api, folder, pytestconfig, stored):
    shutil.copytree(pytestconfig.rootpath / "tests/stored" / stored, folder / "run")
    removed(api, "run")
    listed = api.get("/api/files").json()
    assert [[one["name"] for one in listed[kind]] for kind in ("data", "runs")] == [["data/X.csv"], ["run"]]
    with claimed(folder / "run"):
        assert "Another btdqn is working" in api.post("/api/remove", json={"names": ["run"]}).json()["error"]
    assert removed(api, "run")["kept"] == [] and contents(folder) == ["data", "data/X.csv"]


def test_nothing_is_removed_unasked_in_use_or_outside(api, folder, tmp_path):
    asked = api.post("/api/remove", json={"names": ["data"]}).json()
    assert (asked["files"], asked["removed"]) == (["data/X.csv"], False)
    (folder / "data/new.csv").write_text("1")
    assert "changed" in api.post("/api/remove", json={"names": ["data"], "confirm": asked["token"]}).json()["error"]
    api.post("/api/jobs", json=ENDLESS)
    assert "A job is using data/X.csv" in api.post("/api/remove", json={"names": ["data"]}).json()["error"]
    (tmp_path / "secret.csv").write_text("1")
    (folder / "up").symlink_to(tmp_path)
    for name in ("..", "../secret.csv", "up", "up/secret.csv"):
        assert "not a name inside" in api.post("/api/remove", json={"names": [name]}).json()["error"]
    assert contents(folder / "data") == ["X.csv", "new.csv"]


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
        ({"kind": "run", "folds": 0}, 400, "folds"),
        ({"kind": "run", "train_on": ["yahoo:AAPL"]}, 400, "not a name inside"),
        ({"kind": "run", "benchmark": "yahoo:SPY"}, 400, "not a name inside"),
        ({"reading": {"watch": ["../secret.csv"]}}, 400, "not a name inside"),
        ({"kind": "run", "baselines": ["mine.py:Rule"]}, 400, "baselines"),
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
    for sources in ({"data": ["."]}, {"data": ["agents"]}, {"data": ["data"], "train_on": ["link.csv"]}):
        answers.append(api.post("/api/jobs", json={"kind": "run"} | sources))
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
