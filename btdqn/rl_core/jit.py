"""How the simulator's functions are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(function: Function) -> Function:
    """Compile a function that allocates nothing, which spares it the cost of counting references to arrays."""
    return cast(Function, numba.njit(cache=True, error_model="numpy", _nrt=False)(function))  # type: ignore[call-overload]
