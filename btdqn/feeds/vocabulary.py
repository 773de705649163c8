"""What vendors call their columns, and the months. To support another name, add it here."""

# ruff: noqa: RUF001 (Turkish has a dotless i)

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache

PRICES = ("open", "high", "low", "close")
COLUMNS = (*PRICES, "volume")

# Best first, where a table has several. Case, accents, spaces and punctuation do not count.
_NAMES = {
    "time": """timeperiodstart windowstart opentime timeopen starttime
        datetime date tradedate tradingdate dtyyyymmdd datum data dato
        fecha tarih tanggal ngày дата 日期 交易日期 日付 年月日 날짜 일자 timestamp unix unixtimestamp unixtime epoch
        gmttime localtime utctime time zeit uhrzeit heure hora ora czas время 时间 時間 tsevent ts mts dt day hour t""",
    "end": "closetime timeclose endtime",
    "ticker": "ticker tickers symbol symbols tic tscode pair instrument asset stock coin code 代码 股票代码 name",
    "open": """open opening first erster eröffnung eröffnungskurs eröffn openprc
        ouverture ouv apertura abertura otwarcie açılış öppen öppning öppningskurs åpning åbning openingskoers mởcửa
        pembukaan открытие откр 开盘 开盘价 開盤 開盤價 開市 始値 시가 adjopen o""",
    "high": """high highest max maximum hoch tageshoch haut plushaut máximo máxima massimo hoog najwyższy yüksek
        höchst höchstkurs hoogste högst högsta høy høj caonhất
        tertinggi максимум макс 最高 最高价 最高價 高値 高 고가 askhi adjhigh h""",
    "low": """low lowest min minimum tief tagestief bas plusbas mínimo mínima laag najniższy düşük terendah минимум
        tiefst tiefstkurs laagste lägst lägsta lav thấpnhất
        мин 最低 最低价 最低價 安値 低 저가 bidlo adjlow l""",
    "close": """close closing closelast schluss schlusskurs clôture clot fermeture cierre fechamento chiusura slot
        slotkoers stängning stängningskurs slutkurs sluttkurs đóngcửa
        zamknięcie kapanış закрытие 收盘 收盘价 收盤 收盤價 收市 終値 종가 last latest zuletzt letzter dernier último
        laatste senaste ostatnio şimdi terakhir settle settlement price kurs cours precio цена nav ltp prc c""",
    "adjusted": "adjclose adjustedclose closeadj closeadjusted adjclosing adjustedclosing adjusted adj 調整後終値",
    "volume": """volume vol basevolume volumefrom realvolume sharestraded totaltradedquantity tottrdqty noofshares
        numberofshares totaltradequantity 交易量 volym volum khốilượng
        stücke stuecke stück volumen wolumen hacim объём 成交量 出来高 거래량 tickvol tickvolume v""",
}
_PRICE_WORDS = re.compile(r"^(price|px|bid|mid|daily|24h)|(price|px|bid|mid|usdt?|eur|gbp|inr)+$")
_QUOTE_VOLUME = re.compile(r"quote|currency|usd|eur|taker|to$|ma$")
_COMMA_DATES = "datum data dato fecha tarih tanggal ngày дата"  # in languages that write 17.580 for 17,580

# Columns of other tables that people have at hand. Not "credit", "deposit rate" or "snow": those may be assets.
_OTHER_TABLES = {
    "weather readings": r"temperat|°\s?[cf]\b|celsius|fahrenheit|\bdeg ?[cf]\b|humidity|precipitation|rainfall"
    r"|气温|気温|\b(t|temp)(min|max|avg|mean)\b|\b(min|max|avg|mean)?temp\b",
    "a bank statement": r"^((running|closing|available|account|transaction) )?(balance|amount|bal)$|^(debit|withdrawal)"
    r"|^(paid|money) (in|out)$|^(payee|saldo|kontostand|betrag|solde|montant|débit|importe|importo|bedrag|余额|残高)$",
}

# English, German, French, Spanish, Portuguese, Italian, Dutch, Scandinavian, Polish, Russian, Turkish and Indonesian.
_MONTHS = {
    "jan": "january januar jänner janvier enero janeiro gennaio januari styczeń stycznia январь января ocak",
    "feb": "february februar février febrero fevereiro febbraio februari luty lutego февраль февраля şubat",
    "mar": "march märz maerz mrz mars marzo março maart mrt marts marzec marca март марта mart maret",
    "apr": "april avril abril aprile kwiecień kwietnia апрель апреля nisan",
    "may": "may mai mayo maio maggio mei maj maja май мая mayıs",
    "jun": "june juni juin junio junho giugno czerwiec czerwca июнь июня haziran",
    "jul": "july juli juillet julio julho luglio lipiec lipca июль июля temmuz",
    "aug": "august août agosto augustus augusti sierpień sierpnia август августа ağustos agustus agt ags",
    "sep": "september septembre septiembre setembro settembre wrzesień września сентябрь сентября eylül",
    "oct": "october oktober octobre octubre outubro ottobre październik października октябрь октября ekim",
    "nov": "november novembre noviembre novembro listopad listopada ноябрь ноября kasım",
    "dec": "december dezember décembre diciembre dezembro dicembre desember grudzień grudnia декабрь декабря aralık",
}
MONTHS = tuple(_MONTHS)
_WEEKDAYS = """montag dienstag mittwoch donnerstag freitag samstag sonntag lundi mardi mercredi jeudi vendredi samedi
    dimanche lunes martes miércoles jueves viernes sábado domingo segunda terça quarta quinta sexta feira lunedì martedì
    mercoledì giovedì venerdì sabato domenica maandag dinsdag woensdag donderdag vrijdag zaterdag zondag"""
_FILLERS = "de del of à um г года r"  # 18 de marzo de 2024
_WORD = re.compile(r"(?<!\w)(?:[^\W\d_][\u0300-\u036f]?)+(?!\w)")  # an accent may be a character of its own


def _key(label: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", label).casefold().replace("ı", "i")))


_MEANINGS = {_key(name): (field, rank) for field, names in _NAMES.items() for rank, name in enumerate(names.split())}
_MONTH_OF = {_key(name): month for month, names in _MONTHS.items() for name in names.split()}


@lru_cache(maxsize=1024)
def _in_english(word: str) -> str:
    key = _key(word)
    months = {month for name, month in _MONTH_OF.items() if name.startswith(key)}
    if len(key) >= 3 and len(months) == 1:  # "jui" could be juin or juillet
        return months.pop()
    weekday = len(key) >= 2 and any(_key(name).startswith(key) for name in _WEEKDAYS.split())
    return "" if weekday or key in map(_key, _FILLERS.split()) else word


def english_date(text: str) -> str:
    """A lower-case date with its month as one of `MONTHS`, and without other languages' weekdays and small words."""
    return _WORD.sub(lambda word: _in_english(word[0]), text)


def writes_decimal_commas(labels: Sequence[str]) -> bool:
    return not {*map(_key, labels)}.isdisjoint(map(_key, _COMMA_DATES.split()))


def other_table(label: str) -> str:
    """What kind of table has such a column, if it is no table of prices; else ""."""
    text = label[:200].lower().replace("_", " ")
    bare = re.sub(r"\(.*\)|[$€£.]|\b(usd|eur|gbp|chf|inr)\b", "", text).strip()
    return next((kind for kind, words in _OTHER_TABLES.items() if re.search(words, text) or re.search(words, bare)), "")


@lru_cache(maxsize=4096)
def meaning(label: str) -> tuple[str, int]:
    """The field that a label names ("" for none), and its rank among that field's names."""
    label = re.sub(r"^\d[ab]?\. |\.\d+$", "", label[:100])  # "4. close"; pandas' "Close.1" for a repeated name
    key, plain = _key(label), _key(re.sub(r"[(\[].*?[)\]]|\b(UTC|GMT)\b[-+:\d]*", "", label))
    if key not in _MEANINGS and "volume" in key:
        return "volume", 200 if _QUOTE_VOLUME.search(key) else 100
    if found := _MEANINGS.get(key) or _MEANINGS.get(plain):
        return found
    field, rank = _MEANINGS.get(_PRICE_WORDS.sub("", plain), ("", 0))
    return (field, rank + 1) if field in (*PRICES, "adjusted") else ("", 0)


def meanings(labels: Sequence[str]) -> list[str]:
    """The field of each label in a header. C, V and T are also tickers, so letters count only as a full set."""
    letters = set("ohlc") <= {label[-1:].lower() for label in labels if meaning(label)[0]}
    return [meaning(label)[0] if letters or not re.fullmatch("[A-Z]", label) else "" for label in labels]


def has_close(labels: Sequence[str]) -> bool:
    return not {"close", "adjusted"}.isdisjoint(meanings(labels))


def untangle(label: str) -> tuple[str, str]:
    """The field's label and the ticker in a name such as AAPL.Close or ('Close', 'AAPL'); else the label and ""."""
    text = re.sub(r"[()']", "", label[:100]).strip(", ")
    cuts = [(text[: cut.start()], text[cut.end() :]) for cut in re.finditer(r"[ _.,:]+", text)]
    for field, ticker in [*((right, left) for left, right in cuts), *reversed(cuts)]:
        if re.match(r"(?i)balance\b", ticker):  # a statement's closing one
            break
        if len(field) > 1 and _MEANINGS.get(_key(field), ("",))[0] in (*COLUMNS, "adjusted"):
            return field, ticker
    return label, ""
