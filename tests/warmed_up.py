"""Importing this loads all that a job or a Dask worker would load on first use. `tests.forks` starts from there."""

import distributed.cli.dask_scheduler
import distributed.cli.dask_worker  # noqa: F401

import btdqn.studies.tuning
import btdqn.web.worker

btdqn.run("synthetic:trend,bars=400", folds=1, workers=1, episodes=2, updates=1, members=2)
