import json
import shutil
from pathlib import Path

import pytest

import btdqn
from btdqn import SettingsError
from btdqn.studies.cluster import connect
from tests.studies.dask_processes import dask_processes
from tests.universes import eventful

STORED = Path(__file__).parents[1] / "stored" / "0.1.0"
QUICK = {"episodes": 2, "updates": 3, "members": 2, "epochs": 0, "folds": 1, "eligible": "member", "workers": 1}
SPACE = {"space": {"gamma": [0.5, 0.8, 0.9]}, "min_evidence": None, **QUICK}


def test_the_default_space_suits_a_universe_whose_task_is_left_open(tmp_path):
    result = btdqn.tune(eventful(), tmp_path, trials=6, **QUICK)
    table = result.summary["tuning"]["table"]
    assert result.agent.settings.task == "allocation"
    assert {trial["state"] for trial in table} == {"complete"}
    assert any("candle" in trial["settings"]["features"] for trial in table[1:])
    assert all(0.003 <= trial["settings"]["learning_rate"] <= 0.03 for trial in table[1:])
    assert [table[0]["settings"][name] for name in ("gamma", "features", "min_evidence")] == [None, None, 1.65]


def test_the_winner_is_deflated_against_the_eligible_assets_only(tmp_path):
    data = eventful(assets=7)
    data["S6"]["member"] = 0.0
    soaring = data | {"S6": data["S6"].mul([1.01**n for n in range(len(data["S6"]))], axis=0)}
    one, other = (
        btdqn.tune(market, tmp_path / name, trials=3, **SPACE).summary["tuning"]["deflated_sharpe"]
        for name, market in (("one", data), ("other", soaring))
    )
    assert 0 < one == pytest.approx(other)


def test_other_membership_or_listing_is_other_data(tmp_path):
    data = eventful()
    data["S2"].iloc[50, :5] = [data["S2"]["close"].iloc[49]] * 4 + [0]
    btdqn.tune(data, tmp_path, trials=1, **SPACE)
    assert btdqn.tune(data, tmp_path, trials=2, **SPACE).summary["tuning"]["trials"] == 2
    for change in ({"S4": data["S4"].assign(member=1.0)}, {"S2": data["S2"].drop(data["S2"].index[50])}):
        with pytest.raises(SettingsError, match="the data was"):
            btdqn.tune(data | change, tmp_path, trials=2, **SPACE)


@pytest.mark.parametrize("space", [{"eligible": ["member", "none"]}, {"price_limit": [0.05, 0.1]}])
def test_the_markets_own_rules_cannot_be_searched(space, tmp_path):
    with pytest.raises(SettingsError, match="cannot be searched"):
        btdqn.tune(eventful(), tmp_path, space=space)


@pytest.mark.parametrize("task", [{}, {"task": "rotation"}])
def test_a_study_of_several_assets_that_0_1_began_goes_on_as_a_rotation(task, tmp_path):
    folder = shutil.copytree(STORED / "study-of-two", tmp_path / "study")
    options = {"episodes": 2, "updates": 3, "members": 2, "epochs": 0, "folds": 1, "workers": 1}
    data = [STORED / "A.csv", STORED / "B.csv"]
    result = btdqn.tune(data, folder, trials=3, **options, **task)
    assert (result.agent.settings.task, result.summary["tuning"]["trials"]) == ("rotation", 3)
    assert json.loads((folder / "study.json").read_text())["format"] == 1
    with pytest.raises(SettingsError, match='is now "allocation"'):
        btdqn.tune(data, folder, trials=3, task="allocation", **options)


def test_a_cluster_gives_the_local_results(tmp_path):
    local = btdqn.tune(eventful(), tmp_path / "local", trials=3, **SPACE)
    with dask_processes() as (address, start_worker):
        start_worker()
        with connect(address, timeout=120) as workers:
            remote = btdqn.tune(eventful(), tmp_path / "remote", trials=3, **SPACE | {"workers": workers})
    assert len(local.fills) > 6
    for key in ("tuning", "agent", "fee_curve"):
        assert remote.summary[key] == local.summary[key]
