"""Showing an error without stopping the notebook."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def expect_error(fragment: str) -> Iterator[None]:
    """Print the error that the block raises. Fail if there is none, or it lacks `fragment`."""
    if not fragment.strip():
        raise ValueError("expect_error needs a fragment of the message; an empty one matches all")
    try:
        yield
    except (RuntimeError, ValueError) as error:
        if fragment not in str(error):
            raise
        print(f"{type(error).__name__}: {str(error).splitlines()[0]}")
    else:
        raise AssertionError(
            f"Expected an error that says {fragment!r}, but the code ran without one. If you have "
            "just fixed the bug, well done: undo the fix to go on with the lesson."
        )
