"""Paper trading on live bars, and its journal."""

from btdqn.studies.paper.session import paper, read_paper

__all__ = ["paper", "read_paper"]
