"""Where a reader can open the lesson that a finding names."""

from pathlib import Path

# `scripts/stamp.py` writes the real address here.
PUBLISHED = "https://github.com/--owner--/autograd-clinic/blob/v0.1.0/notebooks"


def notebooks_folder() -> Path:
    """A wheel has them inside this package, and a checkout has them beside it."""
    package = Path(__file__).parents[2]
    return package / "lessons" if (package / "lessons").is_dir() else package.parent / "notebooks"


def lesson_link(lesson: str) -> str:
    """The reader's own copy, else the published one, else the installed one."""
    name = f"{lesson}.ipynb"
    if Path(name).is_file():
        return name
    if "--owner--" in PUBLISHED:
        return (notebooks_folder() / name).as_uri()
    return f"{PUBLISHED}/{name}"
