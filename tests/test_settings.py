from pathlib import Path

import numpy as np
import pytest

import btdqn
from btdqn.settings import Settings, describe, preset_names, read_toml
from tests.markets import market


def test_values_are_read_as_users_type_them():
    typed = Settings().updated(
        fee="0.2%", short="Yes", encoder="LSTM", hidden="[64, 32]", max_hold="6", min_evidence="None"
    )
    assert typed == Settings(fee=0.002, short=True, encoder="lstm", hidden=(64, 32), max_hold=6, min_evidence=None)
    assert Settings(seed=np.int64(3), hidden=8, scaler=None) == Settings(seed=3, hidden=(8,), scaler="none")


def test_keywords_override_a_preset():
    assert len(preset_names()) == 5
    chosen = Settings().updated("Stock_Direction", batch=8)
    assert (chosen.hidden, chosen.batch) == ((64, 32, 8), 8)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"gama": 0.9}, "Did you mean 'gamma'"),
        ({"preset": "btc"}, "no preset 'btc'"),
        ({"encoder": "lsmt"}, "Did you mean 'lstm'"),
        ({"fee": 0.1}, "fee must be a number from 0 to 0.05.*0.001 is 0.1%"),
        ({"fee": float("nan")}, "fee must be"),
        ({"fee": None}, "fee must be"),
        ({"batch": 2.5}, "whole number"),
        ({"batch": True}, "whole number"),
        ({"short": "maybe"}, "true or false"),
        ({"n_step": 3, "targets": "every"}, "n_step.*targets=every"),
        ({"head": "cost", "reward": "pnl"}, "head=cost.*reward=pnl"),
        ({"members": 1}, "min_evidence"),
        ({"encoder": "lstm", "history": 1}, "encoder=lstm.*history"),
        ({"encoder": "linear", "dropout": 0.1}, "dropout.*encoder=linear"),
        ({"task": "single", "idle": "never"}, "short=true"),
        ({"task": "single", "hedge": True}, "hedge=true needs task=pairs"),
        ({"task": "rotation", "short": True}, "short=true needs task=single or pairs"),
        ({"task": "portfolio", "idle": "keep"}, "idle=keep needs task=single or pairs"),
        ({"hidden": "8,0"}, "hidden must be a whole number from 1 to 4,096, not '0'"),
        ({"cash": "inf"}, "cash must be a number of at least"),
        ({"device": None}, "device must be text"),
        ({"replay": 10, "batch": 20}, "replay"),
    ],
)
def test_a_mistake_is_refused_by_name(changes, message):
    with pytest.raises(btdqn.SettingsError, match=message):
        Settings().updated(**changes)


def test_a_file_saved_on_windows_reads_like_any_other(tmp_path):
    (tmp_path / "mine.toml").write_bytes(b"\xef\xbb\xbfFee = 0.002\r\n\r\nmax-hold = 3\r\n")
    assert read_toml(tmp_path / "mine.toml") == {"fee": 0.002, "max_hold": 3}
    (tmp_path / "mine.toml").write_text("fee = 0,002")
    with pytest.raises(btdqn.SettingsError, match="line 1"):
        read_toml(tmp_path / "mine.toml")


def test_the_docs_list_every_setting_as_declared():
    page = (Path(__file__).parents[1] / "docs" / "settings.md").read_text(encoding="utf-8")
    rows = [f"| `{row['name']}` | `{row['default']}` | {row['choices']} | {row['meaning']} |" for row in describe()]
    assert [line for line in page.splitlines() if line.startswith("| `")] == rows, "\n".join(rows)


def test_toml_nested_too_deeply_is_refused(tmp_path):
    (file := tmp_path / "deep.toml").write_text("hidden = " + "[" * 5000 + "]" * 5000)
    with pytest.raises(btdqn.SettingsError, match="not valid"):
        read_toml(file)


@pytest.mark.parametrize(
    "unused",
    [
        *({"epsilon": 0.5}, {"epsilon_decay": 0.5}, {"epsilon_end": 0.2}, {"replay": 5000}, {"parallel": 3}),
        *({"update_every": 7}, {"episode_bars": 50}, {"end_below": 0.5}, {"max_position": 0.1}),
        *({"hidden": 8, "encoder": "linear"}, {"priority_alpha": 0.3, "task": "rotation"}),
    ],
    ids=lambda unused: next(iter(unused)),
)
def test_a_setting_that_would_do_nothing_is_refused(unused):
    with pytest.raises(btdqn.SettingsError) as refusal:
        btdqn.train(market(8), **unused)
    assert refusal.value.options[0] == next(iter(unused))
