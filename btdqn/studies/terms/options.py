"""What a user can tell a study, declared once for the commands' flags and the web app's controls and API.

`btdqn --help` reads this, so it loads nothing heavy.
"""

from pathlib import Path

from btdqn.feeds.options import Option

ORDER_COSTS = ("lot", "fee", "slippage")  # those of the cost settings that change an order

MOST = {"seeds": 100, "folds": 1000, "trials": 10**9}  # each seed trains an agent for each fold
MOST_SEARCHED = 100_000  # trials of one study, whose returns are all held in memory
CALENDARS = {"daily": "D", "weekly": "W", "monthly": "M", "quarterly": "Q", "yearly": "Y"}  # weeks begin on Monday

FOLDING = {
    "folds": Option(
        "--folds N", "Folds", "Segments to test on, 5 by default. 1 is a single split.", int, within=(1, MOST["folds"])
    ),
    "retrain": Option(
        "--retrain WHEN",
        "Retrain",
        "In place of folds: daily, weekly, monthly, quarterly or yearly.",
        choices={name: name for name in CALENDARS},
        hint="by folds",
    ),
    "test_from": Option("--test-from DATE", "Test from", "The first bar to test on, in place of a share."),
    "test_share": Option(
        "--test-share SHARE", "Test share", "Share of the bars to test on: 0.5, or 0.3 for one fold.", float
    ),
    "rolling": Option("--rolling", "Rolling", "Train on a window that moves, not one that grows.", bool),
    "gap": Option("--gap BARS", "Gap", "Bars to leave out between training and test.", int, within=(0, None)),
    "continuing": Option("--continuing", "Continuing", "Go on from the last fold's agent.", bool),
}
JUDGING = {
    "trials": Option(
        "--trials N",
        "Trials",
        "How many settings you have tried; the verdict allows for them.",
        int,
        within=(1, MOST["trials"]),
    ),
    "benchmark": Option("--benchmark DATA", "Benchmark", "Judge against holding this, such as an index fund.", Path),
}

# By command. Each name is a keyword of the function that the command calls.
STUDY_OPTIONS: dict[str, dict[str, Option]] = {
    "train": {},
    "tune": {
        "trials": Option(
            "--trials N",
            "Trials to search",
            "Trials that the study should have in all, 50 by default.",
            int,
            within=(1, MOST_SEARCHED),
        ),
        "holdout": Option(
            "--holdout SHARE", "Holdout", "Share of the bars kept out for the winner, 0.2 by default.", float
        ),
        "choose_columns": Option(
            "--choose-columns", "Choose columns", "Also try each of your own columns in and out.", bool
        ),
        **FOLDING,
    },
    "run": {
        **FOLDING,
        "train_on": Option(
            "--train-on DATA", "Train on", "Train on these prices, and test on all of the others.", Path, repeated=True
        ),
        "seeds": Option(
            "--seeds N", "Seeds", "Repeat with this many seeds, to show the spread.", int, within=(1, MOST["seeds"])
        ),
        **JUDGING,
    },
    "backtest": {
        # The keyword `start`, which on a command line is the reader's.
        "first": Option("--from DATE", "Results from", "Start the results here; earlier bars warm the features up."),
        "in_sample": Option(
            "--in-sample", "Also trade bars that it has seen", "Trade also the bars seen in training. No verdict.", bool
        ),
        **JUDGING,
    },
    "decide": {
        "cash": Option(
            "--cash SUM", "Cash", "The account's cash. By default, and without holdings, the agent's own.", float
        ),
        "allow_stale": Option(
            "--allow-stale", "Allow stale prices", "Decide on the last bar, however old it is.", bool
        ),
        "resize": Option(
            "--resize", "Resize", "Size the position anew, as after a deposit or an order that did not fill.", bool
        ),
        "peak": Option(
            "--peak SUM", "Peak", "The account's highest value so far, for an agent with max_drawdown.", float
        ),
        "halted": Option("--halted DATE", "Halted on", "When max_drawdown stopped the account, if it has."),
    },
}
