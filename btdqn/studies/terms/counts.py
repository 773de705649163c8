"""How many seeds, folds and trials may be asked for."""

from collections.abc import Mapping

from btdqn.analyzers.samples import check_count
from btdqn.errors import SettingsError, setting
from btdqn.studies.terms.options import MOST


def check_counts(most: Mapping[str, int] = MOST, /, **counts: int) -> None:
    for name, count in counts.items():
        check_count(name, count, 1)
        if count > most[name]:
            raise SettingsError(f"{setting(name)} can be {most[name]:,} at most. Ask for fewer.")
