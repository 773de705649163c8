"""Settings in TOML files: the presets, and the user's own."""

import os
import tomllib
from itertools import chain
from pathlib import Path
from typing import Any

from btdqn.errors import SettingsError
from btdqn.settings.values import suggestion

PRESETS = Path(__file__).parents[1] / "presets"


def preset_names() -> list[str]:
    return sorted(path.stem for path in PRESETS.glob("*.toml"))


def preset_about(name: str) -> str:
    """The first line of a preset's file."""
    return preset_path(name).read_text(encoding="utf-8").partition("\n")[0].removeprefix("# ")


def preset_path(name: str) -> Path:
    if (known := str(name).strip().lower().replace("_", "-")) not in preset_names():
        raise SettingsError(f"There is no preset {name!r}.{suggestion(name, preset_names())}")
    return PRESETS / f"{known}.toml"


def read_toml(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The keys of a TOML file, in lower case."""
    try:
        table = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise SettingsError(f"Cannot read {path}: {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        raise SettingsError(f"{path} is not valid UTF-8 TOML: {error}.") from error
    level: list[Any] = [table]
    for _ in range(10):  # far more than any setting needs; dotted keys nest without the parser's recursion
        level = [*chain(*(v.values() if isinstance(v, dict) else v for v in level if isinstance(v, dict | list)))]
    if level:
        raise SettingsError(f"{path} is nested too deeply. Write a line for each setting, like gamma = 0.9.")
    return {setting_name(key): value for key, value in table.items()}


def setting_name(typed: str) -> str:
    return typed.strip().lower().replace("-", "_")
