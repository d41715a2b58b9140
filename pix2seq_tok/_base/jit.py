"""Numba, loaded at the first call so that importing the package stays quick."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, Generic, ParamSpec, TypeVar

import numpy as np

P = ParamSpec("P")
R = TypeVar("R")


class kernel(Generic[P, R]):
    """Decorator: compile a function. `.plain` is the function as written.

    Numba renews a cached kernel only when its own file changes, so after editing one that
    another file's kernel calls, delete the `__pycache__` folders.
    """

    def __init__(self, plain: Callable[P, R]) -> None:
        self.plain = plain

    @cached_property
    def _compiled(self) -> Any:
        import numba

        try:
            return numba.njit(self.plain, cache=True, error_model="numpy")
        except RuntimeError:  # neither the install nor the user's cache folder is writable
            return numba.njit(self.plain, error_model="numpy")

    @property
    def _numba_type_(self) -> Any:
        """How Numba types this object, which lets one kernel call another."""
        return self._compiled._numba_type_

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        result: R = self._compiled(*args, **kwargs)
        return result


class light_kernel(kernel[P, R]):
    """A kernel that runs as plain Python for a program's first few objects, which are not worth seconds of compiling.

    It must give the same result either way. Its first argument is the one that grows with the job.
    """

    budget = 2000  # values that may still be handled so
    _depth = 0

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        if light_kernel.budget > 0 and not light_kernel._depth:
            light_kernel.budget -= max(getattr(args[0], "size", 1), 5)
        if light_kernel.budget <= 0:
            return self._compiled(*args)  # type: ignore[no-any-return]
        light_kernel._depth += 1
        try:
            with np.errstate(over="ignore"):  # the seeds' hash wraps round on purpose
                return self.plain(*args, **kwargs)
        finally:
            light_kernel._depth -= 1
