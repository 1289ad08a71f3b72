"""Run notebooks from top to bottom, and save their outputs. Name them by prefix, as in `01 02`."""

import argparse
import os
import time
from pathlib import Path

import nbformat
from maintenance import select
from nbclient import NotebookClient

from autograd_clinic.course.saving import keep_only_pictures


def execute(path: Path) -> nbformat.NotebookNode:
    notebook = nbformat.read(path, as_version=4)
    NotebookClient(
        notebook,
        timeout=600,
        record_timing=False,
        store_widget_state=False,
        coalesce_streams=True,
        resources={"metadata": {"path": path.parent}},
    ).execute()
    keep_only_pictures(notebook)
    notebook.metadata.language_info = {"name": "python", "pygments_lexer": "ipython3"}
    return notebook


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefixes", nargs="*")
    os.environ["HF_HUB_DISABLE_PROGRESS_BARS"] = "1"  # a first download must not be saved
    for path in select(parser.parse_args().prefixes):
        start = time.perf_counter()
        nbformat.write(execute(path), path)
        print(f"{path.name}: {time.perf_counter() - start:.0f} s", flush=True)


if __name__ == "__main__":
    main()
