"""How long a report takes to write and to open, and how large it gets: `python -m benchmarks.reporting`."""

import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from playwright.sync_api import sync_playwright

import btdqn
from btdqn.outputs import REPORT
from btdqn.reports.pages import save_run, write_report

ROUNDS = 3
CASES = ((45_000, 1), (1_000_000, 1), (1_000_000, 4))  # bars, assets
QUIET = ["--disable-background-networking", "--disable-component-update"]


def busy_run(bars: int, assets: int) -> btdqn.Result:
    """An agent that rides a short wave with no fee: its many trades make the page as large as it gets."""
    market = f"synthetic:sine,period=20,amplitude=0.0002,volatility=0.00005,assets={assets}"
    agent = btdqn.train(market, short=assets == 1, fee=0, min_evidence=None, members=2)
    data = f"{market},bars={bars + agent.lookback()}"
    return btdqn.backtest(agent, data, thorough=True, workers=1) if bars < 100_000 else btdqn.simulate(agent, data)


def seconds(work: Callable[..., object], *arguments: Any) -> float:
    began = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - began


def opening(page: Path, chromium: str) -> tuple[float, float]:
    """Seconds until the first chart shows, and until all do, in a browser that has seen no report."""
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=chromium, args=QUIET).new_page()
        tab.add_init_script(
            """new MutationObserver(() => {
                if (document.querySelector(".chart .scatterlayer path")) requestAnimationFrame(() => {
                    window.first ??= performance.now();
                    if (document.body.dataset.drawn) window.all_ ??= performance.now();
                });
            }).observe(document, { subtree: true, childList: true, attributeFilter: ["data-drawn"] })"""
        )
        tab.goto(page.as_uri())
        tab.wait_for_selector("body[data-drawn]")
        first, everything = tab.evaluate("new Promise(done => requestAnimationFrame(() => done([first, all_])))")
    return first / 1000, everything / 1000


def main() -> None:
    if not (chromium := shutil.which("chromium")):
        raise SystemExit("This benchmark needs chromium on PATH.")
    print(f"Seconds, median of {ROUNDS}.\n")
    print("| Bars | Assets | Trades | `write_report` | `btdqn report` | First screen | Every chart | MB |")
    print("|---|---|---|---|---|---|---|---|")
    for bars, assets in CASES:
        result = busy_run(bars, assets)
        with tempfile.TemporaryDirectory() as folder:
            save_run(result, folder)
            page, command = Path(folder, REPORT), [sys.executable, "-m", "btdqn", "report", folder]
            rounds = [
                (
                    seconds(write_report, result, page),
                    seconds(subprocess.check_output, command),
                    *opening(page, chromium),
                )
                for _ in range(ROUNDS)
            ]
            times = " | ".join(f"{statistics.median(column):.2f}" for column in zip(*rounds, strict=True))
            size = page.stat().st_size / 1e6
            print(f"| {len(result.equity):,} | {assets} | {len(result.trades):,} | {times} | {size:.1f} |", flush=True)


if __name__ == "__main__":
    main()
