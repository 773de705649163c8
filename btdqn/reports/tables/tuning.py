"""Tables of a study: the search, and its trials."""

from btdqn.reports.blocks import Table
from btdqn.reports.tables.performance import Summary, written
from btdqn.reports.tables.reproduce import setting
from btdqn.reports.terminal import shown

MOST_TRIALS = 50


def search(tuning: Summary, idle: str) -> Table:
    held = [trial["held"] for trial in tuning["table"] or () if "held" in trial]
    rows = [
        ["Trials", written(tuning["trials"], ",")],
        ["Stopped early", written(tuning["pruned"], ",")],
        *([[idle.capitalize(), f"{sum(held):,}"]] if held else []),
        ["Deflated Sharpe ratio, as a confidence", written(tuning["deflated_sharpe"], ".1%")],
        ["Probability of overfitting", written(tuning["overfitting_probability"], ".0%")],
        ["Held out from", written(tuning["holdout_start"], "")],
    ]
    caption = "This section's figures are from the searched bars. The verdict is from the held-out ones."
    return Table("The search", [], rows, caption, "half")


def winner(best: Summary) -> Table:
    return Table("The winner's settings", [], list(_tried(best).items()), size="half", words=True)


def trials(table: list[Summary], idle: str) -> Table:
    best = sorted(table, key=lambda trial: (trial["sharpe"] is None, -(trial["sharpe"] or 0)))[:MOST_TRIALS]
    names = list(dict.fromkeys(name for trial in best for name in trial["settings"] or ()))
    rows = [
        [
            f"Trial {trial['number']}",
            written(trial["state"], "") + f", {idle}" * bool(trial.get("held")),
            shown(trial, "sharpe"),
            *(_tried(trial["settings"] or {}).get(name, "") for name in names),
        ]
        for trial in best
    ]
    title = "All trials, best first" if len(best) == len(table) else f"The best {len(best)} of {len(table):,} trials"
    return Table(title, ["", "State", "Sharpe ratio", *names], rows, folded=True)


def _tried(values: Summary) -> dict[str, str]:
    """A trial's settings, with short numbers."""
    return {
        name: f"{value:.4g}" if isinstance(value, float) else setting(name, value) for name, value in values.items()
    }
