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
WARM_UP = 1000  # bars, more than any default agent needs
# Task, bars and assets. The second has the most bars that a page holds whole.
CASES = (("single", 45_000, 1), ("single", 150_000, 1), ("single", 1_000_000, 1), ("rotation", 1_000_000, 4))
CASES += (("allocation", 2500, 500),)
QUIET = ["--disable-background-networking", "--disable-component-update"]


def busy_run(task: str, bars: int, assets: int) -> btdqn.Result:
    """An agent that pays no fee: its many trades make the page as large as it gets."""
    market = "synthetic:sine,period=20,amplitude=0.0002,volatility=0.00005"
    options = {"task": task, "short": assets == 1, "fee": 0, "min_evidence": None, "members": 2}
    if task == "allocation":  # it learns on a few assets, and has to spread its money over many
        market, options = "synthetic:trend", options | {"max_weight": 0.05}
    agent = btdqn.train(f"{market},assets={min(assets, 30)}", **options)
    data = btdqn.read_market(f"{market},assets={assets},bars={bars + WARM_UP}")
    start = next(iter(data.values())).index[-bars]
    if bars * assets < 100_000:
        return btdqn.backtest(agent, data, start=start, thorough=True, workers=1)
    return btdqn.simulate(agent, data, start=start)


def seconds(work: Callable[..., object], *arguments: Any) -> float:
    began = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - began


def opening(page: Path, chromium: str) -> tuple[float, ...]:
    """Seconds until the first chart shows and until all do, the CPU's seconds for that, and those to zoom to a trade.

    The browser has seen no report. The CPU time is that of the page's thread.
    """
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
        meter = tab.context.new_cdp_session(tab)
        meter.send("Performance.enable")
        tab.goto(page.as_uri())
        tab.wait_for_selector("body[data-drawn]")
        first, everything = tab.evaluate("new Promise(done => requestAnimationFrame(() => done([first, all_])))")
        cpu = next(
            one["value"] for one in meter.send("Performance.getMetrics")["metrics"] if one["name"] == "ThreadTime"
        )
        zoom = tab.evaluate(
            """new Promise(done => {
                const began = performance.now();
                document.querySelector("#trade-list tbody button").click();
                requestAnimationFrame(() => done(performance.now() - began));
            })"""
        )
    return first / 1000, everything / 1000, cpu, zoom / 1000


def main() -> None:
    if not (chromium := shutil.which("chromium")):
        raise SystemExit("This benchmark needs chromium on PATH.")
    print(f"Seconds, median of {ROUNDS}.\n")
    print("| Bars | Assets | Trades | `write_report` | `btdqn report` | First screen | Every chart | CPU | Zoom | MB |")
    print("|---|---|---|---|---|---|---|---|---|---|")
    for task, bars, assets in CASES:
        result = busy_run(task, bars, assets)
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
