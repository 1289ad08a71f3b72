"""Where a reader can open the lesson that a finding names."""

from pathlib import Path

# `scripts/stamp.py` writes the real address here.
PUBLISHED = "https://github.com/--owner--/autograd-clinic/blob/v0.1.0/notebooks"


def notebooks_folder() -> Path:
    """Return the lessons' folder: inside this package in a wheel, beside it in a clone."""
    package = Path(__file__).parents[2]
    return package / "lessons" if (package / "lessons").is_dir() else package.parent / "notebooks"


def lesson_link(lesson: str) -> str:
    """Return the relative path of the reader's own copy, or else the published address.

    With neither, return the command that writes a copy. A browser opens no file by its full path.
    """
    name = f"{lesson}.ipynb"
    for folder in ("", "notebooks/", "../", "../notebooks/"):  # as from a clone, or `examples`
        if Path(folder, name).is_file():
            return folder + name
    if "--owner--" in PUBLISHED:
        return f"{name} (`autograd-clinic lessons .` writes it)"
    return f"{PUBLISHED}/{name}"
