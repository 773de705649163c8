import re
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager

import httpx
import pandas as pd
import psutil
import pytest
import uvicorn

import btdqn
from btdqn.cli import main
from btdqn.reports.pages import save_run
from btdqn.web.app import make_app
from btdqn.web.jobs import Jobs
from tests.markets import BUSY
from tests.reports.browser import drawn, fits
from tests.reports.made import FAST, scripted
from tests.web.driving import ended, enter, finish, load, opened_by, press, refusal, start, ticks, upload

NAME = "<img src=x onerror=alert(1)>"
ENDLESS = {"episodes": 20, "updates": 10**7}


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """The folder and address of an app on a thread of this process."""
    folder = tmp_path_factory.mktemp("app")
    server = uvicorn.Server(uvicorn.Config(make_app(folder), log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        yield folder, f"http://127.0.0.1:{listener.getsockname()[1]}"
        server.should_exit = True
        thread.join()


@contextmanager
def serving(folder, port=0):
    """The process of `btdqn serve`, and the address that it prints."""
    command = [sys.executable, "-m", "btdqn", "serve", folder, "--port", str(port)]
    hangup = signal.signal(signal.SIGHUP, signal.SIG_DFL)  # under nohup, the app would go on ignoring it
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        signal.signal(signal.SIGHUP, hangup)
        try:
            yield server, re.search(r"http://\S+", server.stdout.readline())[0]
        finally:
            server.terminate()


@pytest.fixture
def folder(served):
    """That of the one app which these tests share, emptied after each."""
    folder, address = served
    yield folder
    with httpx.Client(base_url=address) as api:
        for job in api.get("/api/jobs?brief=true").json():
            api.delete(f"/api/jobs/{job['id']}")
    for path in folder.iterdir():
        shutil.rmtree(path) if path.is_dir() else path.unlink()


@pytest.fixture
def app(folder, served, page):
    return load(page, served[1])


def test_upload_train_backtest_report_and_compare(app, folder, prices, monkeypatch):
    focused = threading.Event()
    follow = Jobs._follow
    monkeypatch.setattr(Jobs, "_follow", lambda *job: focused.wait(60) and follow(*job))  # else it may end too soon
    save_run(scripted(), folder / "earlier")
    upload(app, {f"{NAME}.csv": prices})
    app.get_by_label("Last bar").fill("2000-01-25")
    enter(app, "train", **FAST)
    training = start(app, "Train")
    training.get_by_role("button", name="Cancel").focus()
    focused.set()
    assert f"Trained: single of {NAME}" in ended(training).inner_text()
    assert training.evaluate("row => row === document.activeElement")
    app.wait_for_selector("#backtest option[value^=agents]", state="attached")

    refused = finish(app, "Backtest").inner_text()
    assert "No unseen bars" in refused and "clear “Last bar”" in refused and not (folder / "runs").exists()

    # A longer export under the same name is the same asset.
    upload(app, {f"{NAME}.csv": prices + b"2000-02-07 12:00:00+00:00," + prices.splitlines()[-1].partition(b",")[2]})
    newer = f"data/version-2/{NAME}.csv"
    assert ticks(app, newer)
    app.get_by_label("Last bar").fill("")
    app.fill("#backtest [name=fee]", "0.25")
    report = drawn(opened_by(app, finish(app, "Backtest").get_by_text("Open the report")))
    assert report.inner_text("h1") == NAME and "fee 0.250%" in report.inner_text("header")
    direct = btdqn.backtest(next(folder.glob("agents/*")), folder / newer, fee=0.0025)
    assert direct.summary["start"].startswith("2000-01-26") and "The agent learned on" not in report.inner_text("main")
    assert btdqn.load_run(next(folder.glob("runs/*"))).equity.equals(direct.equity)

    for row in (1, 2):
        app.check(f"#runs tr:nth-child({row}) input")
    assert drawn(opened_by(app, app.locator("#compare"))).inner_text("h1") == "2 runs compared"
    app.set_viewport_size({"width": 390, "height": 800})
    assert fits(app) and app.locator("img").count() == 0
    assert training.locator("header b").bounding_box()["width"] >= 200


def test_every_flag_of_the_commands_has_a_control_and_settings_can_be_looked_up(app):
    # Where files go, how work is spread, other ways to give a setting, and what runs the user's own code.
    apart = {
        "data",
        "out",
        "as_json",
        "workers",
        "cluster",
        "resume",
        "config",
        "pairs",
        "in_csv",
        "column",
        "baseline",
        "space",
        "storage",
    }
    for command in ("check", "train", "run", "tune", "backtest", "decide"):
        form = {"check": "prices", "run": "train", "tune": "train"}.get(command, command)
        controls = app.locator(f"#prices [name], #{form} [name]").evaluate_all("all => all.map(one => one.name)")
        assert {param.name for param in main.commands[command].params} - apart - set(controls) == set()
    assert app.locator("[name=column], [name^=baseline]").count() == 0
    assert all(app.locator(f"#train [name={name}]").count() == 1 for name in vars(btdqn.Settings()))

    app.get_by_text("All settings").click()
    app.get_by_label("Look up a setting").fill("discount")
    assert app.locator("#settings label:visible").all_inner_texts() == ["Gamma"]
    app.get_by_label("Look up a setting").fill("traded value")
    assert app.inner_text("#found").startswith("“Fee, %”, above")
    app.select_option("[name=preset]", "btc-hourly")
    gamma = btdqn.Settings().updated("btc-hourly").gamma
    assert app.get_by_label("Gamma").get_attribute("placeholder") == str(gamma)


def test_refusals_use_the_labels_and_units_of_the_controls(app, prices):
    upload(app, {"X.csv": prices})
    enter(app, "train", fee=10)
    press(app, "Train")
    said = refusal(app, "train")
    assert said.startswith("“Fee, %”") and re.findall(r"\d+(?:\.\d+)?", said) == ["0", "5", "10"]
    enter(app, "train", fee=5, folds="some")
    press(app, "Walk forward")
    assert refusal(app, "train").startswith("“Folds”: ")


def test_a_refused_file_leads_to_its_control_and_the_check_shows_how_it_was_read(app):
    rows = "".join(f"{day:02}/02/2024;{day}0,5;{day}1,5\n" for day in range(1, 10))
    upload(app, {"dates.csv": f"Day;First;Last\n{rows}".encode("utf-16-le")})
    enter(app, "prices", encoding="utf-16-le", decimal=",", names="date,open,close")
    app.get_by_text("How to read them").click()
    failed = finish(app, "Check the files")
    assert "failed" in failed.inner_text() and "--" not in failed.inner_text()
    failed.get_by_role("link", name="Order of dates: day first").click()
    app.locator(":focus").select_option(label="day first")
    checked = finish(app, "Check the files")
    assert "2024-02-01 to 2024-02-09" in checked.inner_text()
    assert checked.locator(".read-as li").all_inner_texts() == ["date as time", "open as open", "close as close"]
    assert checked.locator("td:nth-child(5)").all_inner_texts() == ["11.5", "21.5", "31.5", "71.5", "81.5", "91.5"]
    points = checked.locator("polyline").get_attribute("points").split()
    assert (len(points), points[0], points[-1]) == (9, "0,100", "300,0")


def test_uploads_go_on_past_a_refusal_and_keep_the_ticks(app, prices):
    upload(app, {"A.csv": prices})
    upload(app, {"empty.csv": b"", "A.csv": prices, "notes.py": b"1", "B:1.csv": prices})
    assert [line.split()[0] for line in refusal(app, "prices").splitlines()] == ["empty.csv", "notes.py"]
    assert ticks(app, "data/A.csv", "data/B_1.csv") and "B:1.csv is kept as" in app.inner_text("#uploaded")


def test_a_double_click_starts_one_job_and_it_can_be_cancelled(app, served, prices):
    upload(app, {"X.csv": prices})
    enter(app, "train", **ENDLESS)
    app.get_by_role("button", name="Train").dblclick(delay=100)
    app.wait_for_selector(".job.running")
    with app.expect_response("**/api/files"):
        app.press("#train [name=name]", "Enter")
    assert [job["state"] for job in httpx.get(f"{served[1]}/api/jobs").json()].count("running") == 1
    press(app, "Cancel")
    app.wait_for_selector(".job.cancelled")


def test_a_folder_is_a_universe(app, folder, tmp_path):
    (tmp_path / "many/older").mkdir(parents=True)
    for number in range(51):
        bars = btdqn.read_bars(f"synthetic:trend,bars=240,seed={number}")
        bars.to_csv(tmp_path / f"many/A{number:02}.csv", index_label="time")
    (tmp_path / "many/older/A00.csv").write_text("1")
    (tmp_path / "many/README.md").write_text("Some prices")
    app.set_input_files("#upload-folder", tmp_path / "many")
    assert ticks(app, "data/many", *(f"data/many/A{number:02}.csv" for number in range(51)))
    assert "README.md" in app.inner_text("#uploaded").partition("Skipped")[2] and not app.inner_text("#prices .error")
    enter(app, "train", **BUSY)
    assert "Trained: allocation of 51 assets" in finish(app, "Train").inner_text()
    assert len(btdqn.Agent.load(folder / "agents/many.safetensors").assets) == 51

    if not app.get_by_label("A00.csv").is_visible():  # a folder that was first listed with few files is unfolded
        press(app, "51 files")
    app.get_by_label("A00.csv").uncheck()
    checked = finish(app, "Check the files")
    assert "50 assets" in checked.inner_text()
    checked.get_by_label("Look at").select_option("A50")
    assert "A50: 240 bars" in checked.locator(".asset").inner_text()


def test_orders_are_those_of_decide(app, folder, tmp_path):
    (folder / "many").mkdir()
    for name, bars in btdqn.read_market("synthetic:trend,assets=4,bars=300").items():
        bars.to_csv(folder / f"many/={name}.csv", index_label="time")
    btdqn.read_bars("synthetic:trend,bars=290,seed=5").to_csv(folder / "VIX.csv", index_label="time")
    watching = {"watch": folder / "VIX.csv", "delay": "1h"}
    (agent := btdqn.train(folder / "many", **watching, **BUSY)).save(folder / "a.safetensors")
    (holdings := tmp_path / "mine.csv").write_text(f"symbol,quantity\n{agent.assets[0]},25\n")

    app.get_by_label("many/").check()
    app.wait_for_selector("#decide option[value='a.safetensors']", state="attached")
    enter(app, "prices", watch="VIX.csv", delay="1h")
    enter(app, "decide", cash=5000, lot=1)
    app.set_input_files("#load-holdings", holdings)
    finish(app, "Ask for orders").get_by_role("link", name="Allow stale prices").click()
    app.keyboard.press("Space")
    asked = finish(app, "Ask for orders")
    direct = btdqn.decide(agent, folder / "many", holdings=holdings, cash=5000, lot=1, allow_stale=True, **watching)
    orders = direct.table["order"][lambda orders: orders != 0]
    rows = [row.split("\t")[:2] for row in asked.locator("tbody tr:has(b)").all_inner_texts()]
    assert rows == [[name, f"{'Buy' if units > 0 else 'Sell'} {abs(units):g}"] for name, units in orders.items()] != []
    assert "the data is stale" in asked.locator(".wary").inner_text()
    with app.expect_download() as download:
        asked.get_by_text("Download as CSV").click()
    table = pd.read_csv(download.value.path(), index_col="asset")
    assert table["order"].to_dict() == direct.orders.rename("'{}".format).to_dict()


def test_copied_files_appear_and_removing_asks_first(app, folder, prices):
    for name in ("A.csv", "B.csv"):
        (folder / name).write_bytes(prices)
    app.get_by_label("B.csv").wait_for()
    app.get_by_label("A.csv").check()
    save_run(scripted(), folder / "earlier")
    (folder / "earlier/notes.md").write_text("mine")
    app.wait_for_selector("#runs tr")
    assert app.locator(":focus").input_value() == "A.csv"
    for answer in ("Keep them", "Remove for good"):
        assert (folder / "A.csv").exists()
        press(app, "Remove the ticked files")
        assert app.locator("dialog[open] ul").inner_text() == "A.csv"
        with app.expect_response("**/api/files"):
            press(app, answer)
    app.get_by_label("A.csv").wait_for(state="detached")
    app.check("#runs input")
    press(app, "Remove the ticked runs")
    assert "These stay: earlier/notes.md." in app.locator("dialog[open]").inner_text()
    press(app, "Remove for good")
    app.wait_for_selector("#runs tr", state="detached")
    assert sorted(path.name for path in folder.rglob("*")) == ["B.csv", "earlier", "notes.md"]


def test_tuning_has_its_own_trials_and_ends_in_a_report_and_an_agent(app, prices):
    upload(app, {"X.csv": prices})
    enter(app, "train", **FAST, folds=1)
    app.locator("#train").get_by_label("Trials", exact=True).fill("7")
    app.get_by_text("Tuning options").click()
    app.get_by_label("Trials to search").fill("2")
    report = drawn(opened_by(app, finish(app, "Tune").get_by_text("Open the report")))
    assert "The winner of 2 trials" in report.inner_text("main") and "--folds 1" in report.inner_text("pre")
    app.wait_for_selector("#backtest option[value='runs/X/agent.safetensors']", state="attached")


def test_the_list_gives_the_range_of_the_seeds_and_names_the_benchmark_beside_a_long_verdict(app, folder):
    result = scripted(benchmark_asset="SPY")
    result.summary["seeds"] = [result.summary["agent"] | {"seed": n, "total_return": 0.1 - n / 5} for n in range(2)]
    result.summary["verdict"]["sentence"] = "Judged together, no edge over buy-and-hold; " * 8
    save_run(result, folder / "runs/berlin")
    app.wait_for_selector("#runs tr")
    _, verdict, earned, held = app.locator("#runs td").all_inner_texts()[:4]
    assert earned == "-10.0% to +10.0%" and "buy-and-hold of SPY" in verdict and held.endswith("SPY")
    assert app.locator("#runs a").bounding_box()["height"] < 30  # one line


def test_errors_are_told_on_a_page(app, served, folder):
    save_run(scripted(), folder / "0")
    for number in range(1, 14):
        shutil.copytree(folder / "0", folder / str(number))
    app.wait_for_selector("#runs tr:nth-child(14)")
    for tick in app.locator("#runs input").all():
        tick.check()
    app.click("#compare")
    assert re.findall(r"\d+", refusal(app, "reports")) == ["2", "12", "14"]
    assert app.goto(f"{served[1]}/report?run={NAME}").status == 404
    assert app.inner_text(".error").startswith(f"There is no run {NAME}") and app.locator("img").count() == 0


def test_a_withheld_verdict_is_bad_news_and_shows_no_return(app, folder):
    bars = btdqn.read_bars("synthetic:trend,bars=900")
    bars.iloc[800:, :4] /= 4
    bars.to_csv(folder / "split.csv", index_label="time")
    app.get_by_label("The app's folder").check()
    enter(app, "train", **FAST, folds=1, seeds=2, test_share=0.25)
    said = finish(app, "Walk forward").locator(".verdict.bad").first.inner_text()
    assert said.startswith("Verdict withheld") and "--trust 2000-02-03" in said
    assert app.locator("#runs td").nth(2).inner_text() == "withheld"
    summary = btdqn.load_run(folder / "runs/all").summary
    assert (len(summary["seeds"]), summary["bars"]) == (2, 225) and " ./. --folds 1 " in summary["command"]


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_the_page_follows_the_systems_theme(app, scheme):
    app.emulate_media(color_scheme=scheme)
    bright = "(one, part) => getComputedStyle(one)[part].match(/\\d+/g)[1] > 128"
    for one in map(app.locator, ("body", "#train", "#train [name=fee]")):
        assert (one.evaluate(bright, "backgroundColor"), one.evaluate(bright, "color")) == (
            scheme == "light",
            scheme == "dark",
        )


def test_the_page_outlives_the_app_and_no_job_does(page, tmp_path, prices):
    (tmp_path / "X.csv").write_bytes(prices)
    with serving(tmp_path) as (server, address):
        load(page, address).get_by_label("X.csv").check()
        enter(page, "train", **ENDLESS)
        first = start(page, "Train")
        (worker,) = psutil.Process(server.pid).children()
        # The page's next question waits, so that it never finds the app away.
        waiting = []
        page.route("**/api/jobs?brief=true", lambda route: waiting.append(route), times=1)
        while not waiting:
            page.wait_for_timeout(50)
        server.send_signal(signal.SIGHUP)
        server.wait(60)
    assert not worker.is_running() and [path.name for path in tmp_path.iterdir()] == ["X.csv"]

    with serving(tmp_path, address.rpartition(":")[2]) as (server, _):
        spec = {"kind": "train", "data": ["X.csv"], "settings": ENDLESS}
        assert httpx.post(f"{address}/api/jobs", json=spec).json()["id"] == 1
        waiting[0].continue_()
        second = page.locator(".job:nth-last-child(2)")
        second.get_by_text("Episodes").wait_for()
        assert first.inner_text().startswith("lost") and not page.is_visible("#offline")
        (worker,) = psutil.Process(server.pid).children()
        server.kill()
    assert ended(second).inner_text().startswith("lost") and page.is_visible("#offline")
    deadline = time.monotonic() + 60
    while (working := _works(worker)) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not working and [path.name for path in tmp_path.iterdir()] == ["X.csv"]


def _works(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
