"""Write the copies that Colab opens from a branch. Their links are whole addresses."""

import argparse
import json
import re
from functools import partial
from pathlib import Path

from stamp import COLAB_BRANCH, NOWHERE, published_at

from autograd_clinic.course.copies import STUDENT_BRANCH, example_copies, notebook_copies

# In Markdown, or in a saved output's HTML, whose quotes are escaped in the notebook's file.
RELATIVE_LINK = r'(?:(?<=\]\()|(?<=href=\\"))(?:(?P<notebook>\w+\.ipynb)|examples/\w+\.py)'
HEADING_LINK = r"\]\((\w+\.ipynb)?#([^)]+)\)"


def with_colab_anchors(notebooks: dict[Path, bytes]) -> dict[Path, bytes]:
    """Colab ignores a heading's anchor, and scrolls only to the id in a cell's metadata."""
    parsed = {path.name: json.loads(content) for path, content in notebooks.items()}
    ids = {}
    for name, notebook in parsed.items():
        for cell in notebook["cells"]:
            cell["metadata"]["id"] = cell["id"]
            text = "".join(cell["source"]) if cell["cell_type"] == "markdown" else ""
            for heading in re.findall("^#+ (.+)", text, re.MULTILINE):
                ids[name, heading.replace(" ", "-")] = cell["id"]

    def scroll_to(here: str, link: re.Match[str]) -> str:
        return f"]({link[1] or ''}#scrollTo={ids[link[1] or here, link[2]]})"

    texts = {name: json.dumps(one, indent=1, ensure_ascii=False) for name, one in parsed.items()}
    return {
        Path(name): (re.sub(HEADING_LINK, partial(scroll_to, name), text) + "\n").encode()
        for name, text in texts.items()
    }


def branch_copies(repository: str, branch: str) -> dict[Path, bytes]:
    def whole(link: re.Match[str]) -> str:
        host = "colab.research.google.com/github" if link["notebook"] else "github.com"
        return f"https://{host}/{repository}/blob/{branch}/notebooks/{link[0]}"

    notebooks = notebook_copies(student=branch == STUDENT_BRANCH)
    notebooks = with_colab_anchors(notebooks)
    if not repository.startswith(NOWHERE):
        for path, content in notebooks.items():
            notebooks[path] = re.sub(RELATIVE_LINK, whole, content.decode()).encode()
    return notebooks | example_copies(student=branch == STUDENT_BRANCH)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("branch", choices=[COLAB_BRANCH, STUDENT_BRANCH])
    parser.add_argument("folder", type=Path)
    options = parser.parse_args()
    for path, content in branch_copies(published_at()[0], options.branch).items():
        (options.folder / path).parent.mkdir(parents=True, exist_ok=True)
        (options.folder / path).write_bytes(content)


if __name__ == "__main__":
    main()
