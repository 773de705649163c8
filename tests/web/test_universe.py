from fastapi.testclient import TestClient

from btdqn.web.app import make_app
from tests.markets import BUSY
from tests.universes import eventful, long_table
from tests.web.test_api import until


def test_a_universe_is_checked_run_and_reported_in_brief(folder):
    long_table(eventful(assets=12)).to_parquet(folder / "all.parquet")
    run = {"kind": "run", "folds": 1, "settings": BUSY | {"eligible": "member"}}
    with TestClient(make_app(folder), base_url="http://127.0.0.1:5000") as api:
        checked, ran = (
            until(api, api.post("/api/jobs", json=spec | {"data": ["all.parquet"]}).json())
            for spec in ({"kind": "check"}, run)
        )
        assert (len(checked["message"].splitlines()), len(checked["assets"])) == (5, 12)
        assert ran["state"] == "done", ran
        assert api.get("/api/files").json()["runs"][0]["task"] == "allocation"
        assert "What each asset added" in api.get("/report?run=runs/all").text
