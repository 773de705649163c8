"""How the simulator's and the features' functions are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])
OPTIONS: Any = {"error_model": "numpy", "_nrt": False}


def jit(**options: Any) -> Callable[[Function], Function]:
    """`numba.njit`, with its cache wherever that can be written."""

    def decorate(function: Function) -> Function:
        try:
            return cast(Function, numba.njit(cache=True, **options)(function))
        except RuntimeError:  # the install and the home are both read-only, so each process compiles for itself
            return cast(Function, numba.njit(**options)(function))

    return decorate


def compiled(function: Function) -> Function:
    """Compile a function that allocates nothing, which spares it the cost of counting references to arrays."""
    return jit(**OPTIONS)(function)


def for_types_of(function: Any, *arguments: Any) -> Callable[..., Any]:
    """A compiled function for calls with just these types, unchecked. Checking many takes longer than a step."""
    return function.compile(tuple(map(numba.typeof, arguments)))


def inlined(function: Function) -> Function:
    """Compile a function into its callers. Only such a function can return a tuple that holds a record."""
    return jit(inline="always", **OPTIONS)(function)
