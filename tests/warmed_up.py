"""Importing this loads all that a job or a Dask worker would load on first use. `tests.forks` starts from there."""

import tempfile

import distributed.cli.dask_scheduler
import distributed.cli.dask_worker  # noqa: F401

import btdqn.web.worker

with tempfile.TemporaryDirectory() as folder:
    bars = btdqn.read_market("synthetic:trend,bars=600")
    btdqn.save_run(btdqn.tune(bars, folder, trials=1, folds=1, workers=1, episodes=2, updates=1, members=2), folder)
