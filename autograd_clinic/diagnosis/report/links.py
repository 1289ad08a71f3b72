"""Where a reader can open the lesson that a finding names."""

from pathlib import Path

# `scripts/stamp.py` writes the real address here.
PUBLISHED = "https://github.com/--owner--/autograd-clinic/blob/v0.1.0/notebooks"


def notebooks_folder() -> Path:
    """Return the lessons' folder: inside this package in a wheel, beside it in a clone."""
    package = Path(__file__).parents[2]
    return package / "lessons" if (package / "lessons").is_dir() else package.parent / "notebooks"


def lesson_link(lesson: str) -> str:
    """Link to the reader's own copy, or else the published one, or else the installed one."""
    name = f"{lesson}.ipynb"
    if Path(name).is_file():
        return name
    if "--owner--" in PUBLISHED:
        return (notebooks_folder() / name).as_uri()
    return f"{PUBLISHED}/{name}"
