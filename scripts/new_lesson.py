"""Start a lesson from `template/`: its notebook, its script and its entry in the catalogue."""

import argparse
import json
import re
import subprocess
import sys

import nbformat
from maintenance import ROOT, path_of
from stamp import published_at, with_badge_and_source

from autograd_clinic.course import catalogue

TEMPLATE = ROOT / "template"


def filled(template: str, name: str, **fields: str) -> str:
    """Return a template's text. The fields stand inside JSON or TOML strings, so are escaped."""
    fields = {"NN_name": name, "NN": name[:2], **fields}
    text = (TEMPLATE / template).read_text("utf-8")
    return re.sub(
        rf"\b({'|'.join(fields)})\b",
        lambda match: json.dumps(fields[match[0]], ensure_ascii=False)[1:-1],
        text,
    )


def main() -> None:
    stages = [entry.stage for entry in catalogue.CATALOGUE if entry.stage]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", help="the file name, such as 27_short_name")
    parser.add_argument("title")
    parser.add_argument("--stage", default=stages[-1], help="its part of the route, old or new")
    options = parser.parse_args()
    name, stage = options.name, options.stage.strip()
    notebook_path, script_path = ROOT / f"notebooks/{name}.ipynb", ROOT / f"examples/{name}.py"
    if not re.fullmatch(r"[0-9]{2}_[a-z0-9_]+", name):
        parser.error(f"a name looks like 27_short_name, not {name!r}")
    if not (stage and options.title.strip()):
        parser.error("the title and the stage must not be empty")
    if taken := [*ROOT.glob(f"notebooks/{name[:2]}_*"), *ROOT.glob(f"examples/{name[:2]}_*")]:
        parser.error(f"the number {name[:2]} is taken by {taken[0].relative_to(ROOT)}")

    notebook = nbformat.reads(filled("lesson.ipynb", name, TITLE=options.title), 4)
    primer = nbformat.read(path_of(catalogue.PRIMER), 4)
    notebook.cells[1:1] = [c for c in primer.cells if "setup" in c.metadata.get("tags", ())]
    text = with_badge_and_source(nbformat.writes(notebook), notebook_path.name, *published_at())
    notebook_path.write_text(text, "utf-8")
    script_path.write_text(filled("script.py", name), "utf-8")

    # The entry goes at the end of its stage, and a new stage after the others.
    after = stage if stage in stages else stages[-1]
    last = max(i for i, entry in enumerate(catalogue.CATALOGUE) if entry.stage == after)
    following = f'[[notebook]]\nname = "{catalogue.CATALOGUE[last + 1].name}"'
    entry = filled("entry.toml", name, TITLE=options.title, STAGE=stage)
    table = catalogue.TABLE.read_text("utf-8").replace(following, f"{entry}\n{following}")
    catalogue.TABLE.write_text(table, "utf-8")
    subprocess.run([sys.executable, ROOT / "scripts/index.py"], check=True)
    for path in (notebook_path, script_path, catalogue.TABLE):
        print(f"Replace each TODO in {path.relative_to(ROOT)}")


if __name__ == "__main__":
    main()
