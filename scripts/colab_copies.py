"""Write the copies that Colab opens from a branch. Their links are whole addresses."""

import argparse
import re
from pathlib import Path

from stamp import COLAB_BRANCH, NOWHERE, published_at

from autograd_clinic.course.copies import STUDENT_BRANCH, example_copies, notebook_copies

# In Markdown, or in a saved output's HTML, whose quotes are escaped in the notebook's file.
RELATIVE_LINK = r'(?:(?<=\]\()|(?<=href=\\"))(?:(?P<notebook>\w+\.ipynb)|examples/\w+\.py)'


def branch_copies(repository: str, branch: str) -> dict[Path, bytes]:
    def whole(link: re.Match[str]) -> str:
        host = "colab.research.google.com/github" if link["notebook"] else "github.com"
        return f"https://{host}/{repository}/blob/{branch}/notebooks/{link[0]}"

    notebooks = notebook_copies(student=branch == STUDENT_BRANCH)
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
