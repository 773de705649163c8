"""Stand-ins for exchanges and Yahoo, for the real ccxt and yfinance clients to talk to."""

import json
import math
import socket
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlsplit

import ccxt
import curl_cffi.requests
import pandas as pd
import requests

_JOINS = {"open": "first", "high": "max", "low": "min", "close": "last", "volume": "sum"}
_DAY = 86_400_000


class _Server:
    """On loopback, inside a `with` block. `_answer` gives a status and a body, and `times` has when it was asked."""

    retry_after = "7"  # sent with 418 and 429, unless None

    def __enter__(self):
        server, self.times = self, []

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                url, sent = urlsplit(self.path), self.rfile.read(int(self.headers.get("Content-Length", 0)))
                server.times.append(time.time())
                status, body = server._answer(url.path, json.loads(sent) if sent else dict(parse_qsl(url.query)))
                if status != "drop":
                    self.send_response(status)
                    self.send_header("Content-Type", "text/html" if isinstance(body, str) else "application/json")
                    if status in (418, 429) and server.retry_after:
                        self.send_header("Retry-After", server.retry_after)
                    self.end_headers()
                    self.wfile.write(_encoded(body))

            do_POST = do_GET

            def log_message(self, *args):
                pass

        self._server = HTTPServer(("127.0.0.1", 0), Handler)
        self.origin = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *error):
        # A shut socket wakes the server at once, where a poll would have to run out first.
        with suppress(OSError):
            self._server.socket.shutdown(socket.SHUT_RDWR)
        self._server.shutdown()
        self._server.server_close()


def _encoded(body):
    return (body if isinstance(body, str) else json.dumps(body)).encode()


def _as_of(bars, lag):
    """The bars that had opened `lag` ago."""
    return bars[bars.index.as_unit("ms").asi8 <= 1000 * (time.time() - pd.Timedelta(lag).total_seconds())]


def _joined(bars, size, offset=0):
    joins = {column: _JOINS.get(column, "last") for column in bars}
    return bars.resample(pd.Timedelta(size), origin="epoch", offset=pd.Timedelta(offset)).agg(joins).dropna()


class Refusal(Exception):
    """Its arguments are a status and a body."""


class Exchange(_Server):
    """Lists BTC/USDT, and pages `bars` as `venue` does.

    `bars` may be replaced at any time, and only those that have opened by `time.time()`, less `lag`, are served. With
    `joins` they are joined into the size that is asked for, so that the latest grows. `others` has the bars of further
    markets by the exchange's name for them, and `contract` those of BTC/USDT:USDT if they differ.

    `faults` maps the number of a request for bars, from 0, to an HTTP status, a status and a body, "drop", "empty",
    "short" or "overlap"; `down` is a fault for every request. `asked` lists the start, in milliseconds, of each
    request for bars.
    """

    def __init__(
        self, venue, bars, faults=None, ignores_start=False, *, lag=0, joins=False, others=None, contract=None
    ):
        self.venue, self.bars, self.faults, self.ignores_start = venue, bars, faults or {}, ignores_start
        self.lag, self.joins, self.others, self.contract = lag, joins, others or {}, contract
        self.down, self.asked, self.throttled = None, [], False

    def client(self, config=None):
        """The venue's real ccxt client, with every address pointing here, those of its sandbox too."""
        spot = {"options": {"fetchMarkets": {"types": ["spot"]}}} if self.venue == "binance" else {}
        client = _CLIENTS[self.venue]({**(spot if config is None else config), "enableRateLimit": self.throttled})

        def here(urls, root):
            if isinstance(urls, dict):
                return {name: here(url, root) for name, url in urls.items()}
            return urls and root + urlsplit(urls).path

        for system in {"api", "test", "demo", "demotrading"} & client.urls.keys():
            client.urls[system] = here(client.urls[system], f"{self.origin}/{system}")
        if self.venue in _MARKET_IDS:  # their lists take a dozen requests
            client.set_markets([_market(client, *named) for named in _MARKET_IDS[self.venue].items()])
        return client

    def _answer(self, path, query):
        last = path.rsplit("/", 1)[-1]
        if last in _LISTINGS:
            others = [{**_PAIR, "symbol": name, "baseAsset": name.removesuffix("USDT")} for name in self.others]
            listing = {"symbols": [_PAIR, *others]} if last == "exchangeInfo" else _LISTINGS[last]
            return _failure(self.down) or (200, listing)
        fault = self.down or self.faults.get(len(self.asked))
        try:
            size, since, until, limit = getattr(self, f"_{self.venue}")(path, query)
        except Refusal as refusal:
            return refusal.args
        self.asked.append(since)
        if failure := _failure(fault):
            return failure
        bars = self.others.get(query.get("symbol"), self.bars)
        bars = self.contract if self.contract is not None and query.get("category") == "linear" else bars
        step, bars = (bars.index[1] - bars.index[0]) // pd.Timedelta("1ms"), _as_of(bars, self.lag)
        if self.joins:
            bars = _joined(bars, f"{size}s", "16h" if self.venue == "htx" else 0)
        kept = slice(-(limit if self.ignores_start else _KEPT.get(self.venue, 0)), None)
        times, values = bars.index.as_unit("ms").asi8[kept], bars.to_numpy()[kept]
        if not self.ignores_start:
            wanted = (times >= since - 5 * step * (fault == "overlap")) & (times <= until)
            times, values = times[wanted][:limit], values[wanted][:limit]
        rows = [[t, *row] for t, row in zip(times.tolist(), values.tolist(), strict=True)]
        return 200, _REPLIES[self.venue](rows[: {"empty": 0, "short": 7}.get(fault)])

    # Each venue's request, as the bar size in seconds, the first and last times, and the most bars.

    def _binance(self, path, query):
        size = ccxt.Exchange.parse_timeframe(query["interval"])
        return size, int(query["startTime"]), math.inf, min(int(query["limit"]), 1000)

    def _kraken(self, path, query):
        return 60 * int(query["interval"]), int(query["since"]) * 1000 + 1, math.inf, 720

    def _coinbaseexchange(self, path, query):
        return int(query["granularity"]), *(ccxt.Exchange.parse8601(query[side]) for side in ("start", "end")), 300

    def _bybit(self, path, query):
        return 60 * int(query["interval"].replace("D", "1440")), int(query["start"]), math.inf, int(query["limit"])

    def _bitget(self, path, query):
        contract, first, last = "/mix/" in path, int(query["startTime"]), int(query["endTime"])
        sizes = {"1H": 3600, "2H": 7200, "1Dutc": 86_400} if contract else {"1h": 3600, "1Dutc": 86_400}
        if query["granularity"] not in sizes or (contract and last - first > 90 * _DAY):
            raise Refusal(400, {"code": "400171", "msg": "Parameter verification failed"})
        return sizes[query["granularity"]], first, last - 1, int(query["limit"])

    def _gate(self, path, query):
        size = ccxt.Exchange.parse_timeframe(query["interval"])
        if int(query["from"]) < time.time() - 10_000 * size:
            message = "Candlestick too long ago. Maximum 10000 points ago are allowed"
            raise Refusal(400, {"label": "INVALID_PARAM_VALUE", "message": message})
        return size, 1000 * int(query["from"]), 1000 * int(query["to"]), 1000

    def _hyperliquid(self, path, query):
        asked = query["req"]
        return ccxt.Exchange.parse_timeframe(asked["interval"]), asked["startTime"], asked["endTime"], 5000

    def _htx(self, path, query):
        size = {"60min": 3600, "4hour": 14_400, "1day": 86_400}[query["period"]]
        return size, 1000 * int(query["from"]), math.inf, int(query["size"])

    def _kucoin(self, path, query):
        if query["granularity"] not in ("1", "5", "15", "30", "60", "120", "240", "480", "720", "1440", "10080"):
            raise Refusal(200, {"code": "300000", "msg": "Unsupported granularity"})
        return 60 * int(query["granularity"]), int(query["from"]), int(query["to"]), 200


def _failure(fault):
    if fault == "drop" or isinstance(fault, int):
        return fault, {"msg": "unavailable"}
    return fault if isinstance(fault, tuple) else None


def _market(client, symbol, name):
    base, contract = symbol.partition("/")[0], ":" in symbol
    kind = {"type": "swap", "subType": "linear", "settle": "USDT", "settleId": "USDT"} if contract else {"type": "spot"}
    flags = {"spot": not contract, "swap": contract, "contract": contract, "linear": contract or None, "active": True}
    names = {"id": name, "symbol": symbol, "base": base, "baseName": base, "quote": "USDT"}
    return client.safe_market_structure({**names, **kind, **flags, "stock": False})


def _texts(rows):
    return [list(map(str, row)) for row in rows]


_REPLIES = {
    "binance": lambda rows: [[t, *map(str, values), t + 1, "0", 0, "0", "0", "0"] for t, *values in rows],
    "kraken": lambda rows: {
        "error": [],
        "result": {
            "XBTUSDT": [[t // 1000, *map(str, (o, h, lo, c, c, v)), 1] for t, o, h, lo, c, v in rows],
            "last": 0,
        },
    },
    "coinbaseexchange": lambda rows: [[t // 1000, lo, h, o, c, v] for t, o, h, lo, c, v in reversed(rows)],
    "bybit": lambda rows: {"retCode": 0, "result": {"list": _texts([*row, 0] for row in reversed(rows))}},
    "bitget": lambda rows: {"code": "00000", "data": _texts([*row, 0] for row in rows)},
    "gate": lambda rows: _texts([t // 1000, 0, c, h, lo, o, v] for t, o, h, lo, c, v in rows),
    "hyperliquid": lambda rows: [dict(zip("tohlcv", row, strict=True)) for row in rows],
    "htx": lambda rows: {
        "status": "ok",
        "data": [dict(id=t // 1000, open=o, high=h, low=lo, close=c, amount=v) for t, o, h, lo, c, v in rows],
    },
    "kucoin": lambda rows: {"code": "200000", "data": rows},
}
_CLIENTS = {venue: getattr(ccxt, venue) for venue in _REPLIES}
_KEPT = {"kraken": 720, "hyperliquid": 5000}
_MARKET_IDS = {
    "bybit": {"BTC/USDT": "BTCUSDT", "BTC/USDT:USDT": "BTCUSDT", "1000PEPE/USDT:USDT": "1000PEPEUSDT"},
    "bitget": {"BTC/USDT": "BTCUSDT", "BTC/USDT:USDT": "BTCUSDT"},
    "gate": {"BTC/USDT": "BTC_USDT"},
    "hyperliquid": {"BTC/USDT": "@1"},
    "htx": {"BTC/USDT": "btcusdt"},
    "kucoin": {"BTC/USDT:USDT": "XBTUSDTM"},
}
_PAIR = {"symbol": "BTCUSDT", "status": "TRADING", "baseAsset": "BTC", "quoteAsset": "USDT", "filters": []}
_PAIR["isSpotTradingAllowed"] = True
_LISTINGS = {
    "exchangeInfo": None,
    "Assets": {"error": [], "result": {}},
    "AssetPairs": {"error": [], "result": {"XBTUSDT": {"altname": "XBTUSDT", "base": "XBT", "quote": "USDT"}}},
    "currencies": [],
    "products": [{"id": "BTC-USDT", "status": "online"}],
}


class Yahoo(_Server, requests.adapters.BaseAdapter):
    """Answers everything that yfinance sends through `session`, or through its own after `intercept`.

    `bars` maps a ticker to its frame, indexed in the exchange's zone, perhaps with an `adjusted` column. They are
    served up to `lag` before `time.time()`, and joined if longer ones are asked for. `splits` and `dividends` map a
    time to a ratio or an amount. `down` is an HTTP status, a status and a body, "drop" or "empty", and `faults` are
    such for the next requests, one each. `asked` lists the ticker, start and end of each request for prices.
    `hours` are the times of day at which today's session starts and ends.
    """

    def __init__(self, **bars):
        super().__init__()
        self.bars, self.splits, self.dividends, self.down, self.asked = bars, {}, {}, None, []
        self.lag, self.faults, self.hours = 0, [], ("9h", "15h")
        self.session = requests.Session()
        self.session.mount("https://", self)
        self.session.mount("http://", self)

    def intercept(self, monkeypatch):
        """Inside a `with` block: have every curl_cffi session send its requests here, whatever their host."""
        send = curl_cffi.requests.Session.request

        def request(session, method, url, **options):
            return send(session, method, self.origin + urlsplit(url).path, **options)

        monkeypatch.setattr(curl_cffi.requests.Session, "request", request)

    def send(self, request, **_):
        url, response = urlsplit(request.url), requests.Response()
        response.request, response.url = request, request.url
        response.status_code, body = self._answer(url.path, dict(parse_qsl(url.query)))
        if response.status_code == "drop":
            raise requests.ConnectionError("dropped")
        response._content = _encoded(body)
        return response

    def close(self):
        pass

    def _answer(self, path, query):
        fault = self.faults.pop(0) if self.faults and "/chart/" in path else self.down
        if "/chart/" not in path and fault != "drop":
            return 200, {"quoteResponse": {"result": []}} if "/quote" in path else "crumb"
        if fault == "drop" or isinstance(fault, int):
            return fault, "<html>unavailable</html>"
        if isinstance(fault, tuple):
            return fault
        if (ticker := path.rsplit("/", 1)[-1]) not in self.bars:
            return 404, chart_error("No data found, symbol may be delisted")
        zone = str(self.bars[ticker].index.tz)
        result = {"meta": {"currency": "USD", "instrumentType": "EQUITY", "exchangeTimezoneName": zone}}
        if self.hours:
            today = pd.Timestamp(time.time(), unit="s", tz=zone).normalize()
            start, end = (int((today + pd.Timedelta(hour)).timestamp()) for hour in self.hours)
            session = {"timezone": zone, "start": start, "end": end, "gmtoffset": 0}
            result["meta"]["currentTradingPeriod"] = dict.fromkeys(("pre", "regular", "post"), session)
        try:
            prices = self._prices(ticker, query) if "period1" in query else None
        except Refusal as refusal:
            return refusal.args
        result |= prices if prices and fault != "empty" else {"indicators": {"quote": [{}]}}
        if "timestamp" in result and query["interval"] != "1d":
            result["meta"]["tradingPeriods"] = _sessions(result["timestamp"], zone)
        return 200, {"chart": {"result": [result], "error": None}}

    def _prices(self, ticker, query):
        first, stop = (pd.Timestamp(int(query[side]), unit="s", tz="UTC") for side in ("period1", "period2"))
        self.asked.append((ticker, first, stop))
        interval, bars = query["interval"], self.bars[ticker]
        span = f"startTime={query['period1']} and endTime={query['period2']}"
        too_long = (stop - first).days > {"1m": 8, "1d": 36_525}.get(interval, math.inf)
        if too_long or time.time() - first.timestamp() > 86_400 * {"1m": 30, "1h": 730, "1d": math.inf}.get(
            interval, 60
        ):
            raise Refusal(422, chart_error(f"{interval} data not available for {span}."))
        if interval == "1d" and stop < bars.index[0]:
            raise Refusal(400, chart_error("Data doesn't exist for startDate = 1, endDate = 2"))
        size, step = pd.Timedelta(interval.replace("m", "min").replace("d", "D")), bars.index.diff().min()
        bars = _as_of(bars, self.lag)
        bars = _joined(bars, size) if size > 2 * step else bars
        if (bars := bars[(bars.index >= first) & (bars.index < stop)]).empty:
            return None
        adjusted = bars.get("adjusted", bars["close"]).tolist()
        indicators = {"quote": [bars.to_dict("list")], "adjclose": [{"adjclose": adjusted}]}
        times = bars.index.as_unit("s").asi8.tolist()
        return {"timestamp": times, "indicators": indicators, "events": self._events(first, stop)}

    def _events(self, first, stop):
        splits = {t: {"numerator": n, "denominator": 1, "splitRatio": f"{n}:1"} for t, n in self.splits.items()}
        kinds = {"splits": splits, "dividends": {t: {"amount": amount} for t, amount in self.dividends.items()}}
        found = {
            kind: {str(t): {"date": int(t.timestamp()), **event} for t, event in events.items() if first <= t < stop}
            for kind, events in kinds.items()
        }
        return {kind: events for kind, events in found.items() if events}


def _sessions(times, zone):
    """Each lasts the whole day."""
    days = pd.to_datetime(times, unit="s", utc=True).tz_convert(zone).normalize().unique().as_unit("s").asi8.tolist()
    return [[{"timezone": zone, "start": day, "end": day + 86_399, "gmtoffset": 0}] for day in days]


def chart_error(description):
    return {"chart": {"result": None, "error": {"code": "Error", "description": description}}}
