"""Optional dependencies."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needs(extra: str) -> Iterator[None]:
    """Around an import: a missing package gives the command that installs it."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f'This needs the package {error.name}. Install it with: pip install "pix2seq-tok[{extra}]" '
            f'(in a clone: pip install ".[{extra}]")',
            name=error.name,
        ) from error
