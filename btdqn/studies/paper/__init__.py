"""Paper trading on live bars, and its journal."""

from btdqn.studies.paper.reading import read_paper
from btdqn.studies.paper.session import paper

__all__ = ["paper", "read_paper"]
