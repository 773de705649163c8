import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import optuna
import pytest
from click.testing import CliRunner

import btdqn
from btdqn import SettingsError, StorageError
from btdqn.cli import main
from btdqn.studies.tuning import tune
from tests.feeds.samples import random_bars
from tests.markets import signalled

BARS = random_bars(750, "h", "2024-01-01", "UTC")
CUT = 600
QUICK = {"episodes": 2, "updates": 3, "members": 2, "batch": 32, "epochs": 0, "folds": 3, "workers": 1}
SMALL = QUICK | {"folds": 1, "min_evidence": None, "space": {"learning_rate": {"low": 0.001, "high": 0.1}}}


def table(result):
    return result.summary["tuning"]["table"]


def run_until_killed(folder, after):
    def progress(stage, done, total):
        if done == int(after):
            os.kill(os.getpid(), signal.SIGKILL)

    tune(BARS, folder, progress=progress, **QUICK)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """50 trials of the default space on noise, killed after 19 and resumed."""
    folder, counts = tmp_path_factory.mktemp("study"), []
    code = "import sys; from tests.studies.test_tuning import run_until_killed; run_until_killed(*sys.argv[1:])"
    child = subprocess.run([sys.executable, "-c", code, folder, "19"], cwd=Path(__file__).parents[2])
    assert child.returncode == -signal.SIGKILL
    result = tune(BARS, folder, progress=lambda stage, done, _: stage == "Trials" and counts.append(done), **QUICK)
    return folder, result, counts


def test_a_killed_study_resumes_with_no_finished_trial_lost_and_none_changed(study, tmp_path):
    _, result, counts = study
    assert counts == list(range(19, 51)) and result.summary["folding"]["folds"] == 3
    assert [row["number"] for row in table(result)] == list(range(50))
    assert table(tune(BARS, tmp_path, trials=21, **QUICK)) == table(result)[:21]


def test_on_noise_the_winner_of_50_trials_is_not_called_better(study):
    result = study[1]
    found = json.loads(json.dumps(result.summary, allow_nan=False))["tuning"]
    assert not result.verdict.beats
    assert result.verdict.outcome != "better"
    assert found["deflated_sharpe"] is None or found["deflated_sharpe"] < 0.95
    assert 0 <= found["overfitting_probability"] <= 1
    assert "Probability of overfitting" in " ".join(result.summary["notes"])


def test_the_defaults_go_first_poor_trials_are_pruned_and_the_best_complete_one_wins(study):
    found = study[1].summary["tuning"]
    first, *rest = rows = found["table"]
    assert first["settings"]["learning_rate"] == btdqn.Settings().learning_rate
    assert len({json.dumps(row["settings"]) for row in rest}) == 49
    assert found["pruned"] == sum(row["state"] == "pruned" for row in rows) > 0
    assert all(row["sharpe"] is not None for row in rows)
    assert found["best"] == max((r for r in rows if r["state"] == "complete"), key=lambda r: r["sharpe"])["settings"]


def test_a_finished_study_gives_the_same_figures_from_its_storage_alone(study):
    folder, result, _ = study
    again = tune(BARS, folder, trials=5, **QUICK)
    assert again.summary["tuning"] == result.summary["tuning"]
    assert again.verdict == result.verdict
    assert len(optuna.load_study(study_name="btdqn", storage=f"sqlite:///{folder}/study.db").trials) == 50


def test_a_trial_scores_what_a_walk_forward_on_the_early_bars_does(study):
    row = next(row for row in table(study[1])[1:] if row["state"] == "complete")
    walked = btdqn.walk_forward(BARS.iloc[:CUT], **QUICK, **row["settings"])
    assert row["sharpe"] == pytest.approx(walked.summary["agent"]["sharpe"] or 0)


def test_the_held_out_bars_reach_neither_a_trial_nor_the_winner(tmp_path):
    changed = BARS.copy()
    changed.iloc[CUT:] = random_bars(150, seed=1).to_numpy()
    one, other = (tune(bars, tmp_path / name, trials=3, gap=5, **SMALL) for name, bars in (("a", BARS), ("b", changed)))
    assert table(one) == table(other)
    assert one.agent.to_bytes() == other.agent.to_bytes()
    assert one.agent.seen == ((BARS.index[0].value, BARS.index[CUT - 1].value),)  # the gap too
    assert one.equity.index[0] == BARS.index[CUT]
    assert one.summary["sample"] == "out-of-sample"


def test_the_verdict_counts_every_winner_that_has_met_the_held_out_bars(tmp_path):
    def study(name, choices, trials):
        return tune(
            BARS, tmp_path / name, trials=trials, **SMALL | {"min_evidence": 100, "space": {"max_hold": choices}}
        )

    first, second = table(study("probe", [2, 3], 2))
    choices = [2, 3] if first["sharpe"] < second["sharpe"] else [3, 2]  # so that the second trial wins
    results = [study("grown", choices, trials) for trials in (1, 2, 2)]
    assert [result.verdict.trials for result in results] == [1, 2, 2]
    assert "2 winners" in " ".join(results[-1].summary["notes"])


def test_other_terms_are_refused_by_name(study):
    for data, change, message in [
        (BARS.iloc[1:], {}, "the data was .750 bars"),
        (BARS * 2, {}, "the data was"),
        (BARS, {"fee": 0}, r"fee was 0\.001 and is now 0\.0"),
        (BARS, {"folds": 2}, "folds was 3 and is now 2"),
        (BARS, {"holdout": 0.19}, "holdout was"),
        (BARS, {"space": {"gamma": [0.1, 0.2]}}, "the space of gamma was"),
        (BARS, {"storage": "sqlite://"}, "storage was"),
    ]:
        with pytest.raises(SettingsError, match=message):
            tune(data, study[0], **QUICK | change)


def test_a_newer_format_and_a_damaged_database_are_refused(tmp_path):
    stored = optuna.create_study(study_name="btdqn", storage=f"sqlite:///{tmp_path}/study.db")
    stored.set_user_attr("btdqn", {"format": 99})
    with pytest.raises(StorageError, match="Upgrade btdqn"):
        tune(BARS, tmp_path, **SMALL)
    for text, message in [("CREATE TABLE studies, torn", "Cannot use the study"), ("not a database", "are yours")]:
        (tmp_path / "study.db").write_text(text)
        with pytest.raises(StorageError, match=message):
            tune(BARS, tmp_path, **SMALL)


def test_a_storage_url_is_used_and_its_secrets_are_kept(tmp_path):
    url = f"sqlite:///{tmp_path}/shared.db?timeout=31415"
    result = tune(BARS, tmp_path / "first", trials=2, storage=url, **SMALL)
    assert len(optuna.load_study(study_name="first", storage=url).trials) == 2
    assert "31415" not in json.dumps(result.summary) + (tmp_path / "first" / "study.json").read_text()
    with pytest.raises(StorageError) as caught:
        tune(BARS, tmp_path / "second", storage="nosuchbase://me:s3c@ret@127.0.0.1/db?key=s3c", **SMALL)
    assert "s3c" not in str(caught.value)
    assert "nosuchbase://127.0.0.1/db" in str(caught.value)
    with pytest.raises(StorageError) as caught:
        tune(BARS, tmp_path / "third", storage="nosuchbase://127.0.0.1/db?password=my@s3c", **SMALL)
    assert "s3c" not in str(caught.value)


def test_the_command_reads_a_space_exhausts_it_and_reports_trials_that_fail(tmp_path):
    BARS.to_csv(data := tmp_path / "bars.csv")
    (space := tmp_path / "space.toml").write_text("Hidden = [[4], [4, 4]]\nwindow = [10, 5000]\n")
    quick = [f"--set={name}={QUICK[name]}" for name in ("episodes", "updates", "members", "epochs")]
    words = ["tune", data, "--out", tmp_path / "run", "--space", space, "--folds", 1, "--workers", 1, "--json", *quick]
    done = CliRunner().invoke(main, list(map(str, words)))
    assert done.exit_code == 0, done.output
    summary = btdqn.load_run(tmp_path / "run").summary
    assert summary["tuning"] == json.loads(done.stdout)["tuning"]
    states = sorted((row["settings"]["window"], row["state"]) for row in summary["tuning"]["table"])
    assert states == [(10, "complete")] * 2 + [(5000, "failed")] * 2
    assert "Too few bars to train on" in " ".join(summary["notes"])


def test_a_study_in_which_every_trial_fails_does_not_bind_its_folder(tmp_path):
    with pytest.raises(SettingsError, match=r"All 2 trials failed.*Too few bars"):
        tune(BARS, tmp_path, **SMALL | {"space": {"window": [4000, 5000]}})
    assert np.isfinite(tune(BARS, tmp_path, trials=1, **SMALL).equity).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"space": {"fee": [0, 0.001]}}, "fee cannot be searched"),
        ({"space": {"slippage": {"low": 0, "high": 0.01}}}, "slippage cannot be searched"),
        ({"space": {"seed": [1, 2]}}, "luckiest"),
        ({"space": {"gama": [0.5]}}, "Did you mean 'gamma'"),
        ({"space": {"gamma": 0.5}}, "list of choices"),
        ({"space": {"gamma": [0.5, 7]}}, "gamma must be"),
        ({"space": {"gamma": {"low": 0.9, "high": 0.5}}}, "low < high"),
        ({"space": {"gamma": {"low": 0, "high": 0.5, "log": True}}}, "0 < low"),
        ({"space": {"gamma": {"min": 0, "max": 0.5}}}, "takes low, high"),
        ({"space": {"hidden": {"low": 8, "high": 64}}}, "List its choices"),
        ({"space": {"hidden": [32, 32]}}, "repeats a choice"),
        ({"space": {"features": [["trend", "rsj"]]}}, "no feature 'rsj'"),
        ({"space": {"gamma": [0.5]}, "gamma": 0.9}, "both fixed"),
        ({"space": {}}, "empty"),
        ({"space": "nowhere.toml"}, "Cannot read"),
        ({"trials": 0}, "trials must be"),
        ({"holdout": 1.0}, "holdout"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(options, message, tmp_path):
    with pytest.raises(SettingsError, match=message):
        tune(BARS, tmp_path / "run", **options)
    assert not (tmp_path / "run").exists()


def test_a_study_from_before_a_setting_existed_resumes_with_its_default(tmp_path):
    tune(BARS, tmp_path, trials=1, **SMALL)
    stored = optuna.load_study(study_name="btdqn", storage=f"sqlite:///{tmp_path}/study.db")
    about = stored.user_attrs["btdqn"]
    del about["terms"]["half_life"]
    stored.set_user_attr("btdqn", about)
    with pytest.raises(SettingsError, match="half_life was null"):
        tune(BARS, tmp_path, trials=2, half_life=500, **SMALL)
    assert tune(BARS, tmp_path, trials=2, **SMALL).summary["tuning"]["trials"] == 2


def test_a_winner_that_only_holds_a_rising_market_gets_no_confidence(tmp_path):
    rising = BARS * np.exp(0.004 * np.arange(len(BARS)))[:, None]
    result = tune(rising, tmp_path, **QUICK | {"trials": 3, "min_evidence": 100, "space": {"gamma": [0.1, 0.5, 0.9]}})
    assert result.summary["tuning"]["deflated_sharpe"] is None
    assert "the winner only held" in " ".join(result.summary["notes"])


def test_the_winner_chooses_its_columns_and_is_written_for_config(tmp_path):
    bars = signalled(bars=900, edge=0.003)
    bars["junk"] = np.random.default_rng(1).normal(size=len(bars))
    fixed = {"members": 2, "episodes": 10, "updates": 5, "fee": 0, "screening": None, "min_evidence": None}
    options = {
        "space": {"gamma": [0.5]},
        "columns": ["signal", "junk"],
        "choose_columns": True,
        "folds": 1,
        "workers": 1,
    }
    result = btdqn.tune(bars, tmp_path, trials=4, **options, **fixed)
    assert len({str(row["settings"]) for row in result.summary["tuning"]["table"]}) == 4
    assert "signal" in result.agent.settings.columns
    written = btdqn.settings.read_toml(best := tmp_path / "best.toml")
    assert btdqn.train(bars[:720], **written).settings == result.agent.settings

    best.write_text("gamma = 0.1")
    assert "best.toml is yours" in " ".join(btdqn.tune(bars, tmp_path, trials=4, **options, **fixed).summary["notes"])
    assert best.read_text() == "gamma = 0.1"
    listed = options | {"space": {"columns": [["junk"], ["signal"]]}, "choose_columns": False, "columns": ()}
    assert btdqn.tune(bars, tmp_path / "listed", **listed, **fixed).agent.settings.columns == ("signal",)
