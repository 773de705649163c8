"""The table inside a JSON document, however a vendor wraps it."""

from typing import Any

import pandas as pd

from btdqn.feeds.vocabulary import has_close, meanings


def find_frames(node: Any, key: str = "") -> list[tuple[str, pd.DataFrame]]:
    """Every table of prices under `node`, each with the key that holds it."""
    frame = _frame(node) if node else None
    if frame is not None:
        return [(key, frame)]
    children = node.items() if isinstance(node, dict) else ((key, item) for item in node)
    return [found for name, child in children if isinstance(child, dict | list) for found in find_frames(child, name)]


def _frame(node: dict[str, Any] | list[Any]) -> pd.DataFrame | None:
    if isinstance(node, list):
        if all(isinstance(row, list) for row in node):
            headed = has_close([str(cell) for cell in node[0]])
            return pd.DataFrame(_even(node)[1:], columns=node[0]) if headed else pd.DataFrame(_even(node))
        if not all(isinstance(row, dict) for row in node) or any(isinstance(v, list) for v in node[0].values()):
            return None
        frame = pd.json_normalize(node) if any(isinstance(v, dict) for v in node[0].values()) else pd.DataFrame(node)
        return frame if has_close([*frame]) or "time" in meanings([*frame]) else None
    if "timestamp" in node and "indicators" in node:  # Yahoo's chart
        parts = [part for listed in node["indicators"].values() for part in listed]
        return pd.DataFrame({"timestamp": node["timestamp"], **{k: v for part in parts for k, v in part.items()}})
    if "prices" in node and "market_caps" in node:  # CoinGecko's, whose other tables look like prices
        return pd.DataFrame(_even(node["prices"]), columns=["time", "close"])
    names = node.get("columns", node.get("column_names"))
    if isinstance(names, list) and isinstance(node.get("data"), list):
        return pd.DataFrame(_even(node["data"]), node.get("index"), [str(name) for name in names])
    series = {name: values for name, values in node.items() if isinstance(values, dict | list) and values}
    if has_close([*series]):
        return pd.DataFrame(series)
    first = next(iter(node.values()))
    if len(series) == len(node) and isinstance(first, dict) and has_close([*first]):
        return (
            None if any(isinstance(v, dict | list) for v in first.values()) else pd.DataFrame([*node.values()], [*node])
        )
    return None


def _even(rows: list[Any]) -> list[Any]:
    for number, row in enumerate(rows, 1):
        if len(row) != len(rows[0]):
            raise ValueError(f"row {number} has {len(row)} values, and the first has {len(rows[0])}")
    return rows
