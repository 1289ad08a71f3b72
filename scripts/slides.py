"""Build slides from the saved notebooks, in `build/slides`. It runs no cell, and is offline."""

import argparse
import html
import re
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

import markdown
import nbformat
from maintenance import ROOT, select
from pygments.formatters import HtmlFormatter
from site_pages import from_markdown, from_output

WORDS_ON_A_SLIDE, LINES_ON_A_SLIDE = 75, 17
EXTENSIONS = ["tables", "md_in_html", "pymdownx.highlight", "pymdownx.superfences"]
PAGE = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>{title}</title><link rel="stylesheet" href="slides.css">
{slides}
<footer></footer><script src="slides.js"></script></html>
"""


def text_slides(text: str) -> Iterator[str]:
    """Split Markdown between paragraphs. A heading and a prediction each begin a slide."""
    slide = ""
    for block in re.findall(r"(?s)```.*?```|\S.*?(?=\n\n|\Z)", text):
        is_full = len(f"{slide} {block}".split()) > WORDS_ON_A_SLIDE and block[:7] != "*Source"
        # A heading, or a sentence that ends in a colon, stays with what follows it.
        leads_on = re.search(r"(\A#.*|:)\s*\Z", slide)
        if slide and not leads_on and (is_full or block.startswith(("#", "**Predict."))):
            yield slide
            slide = ""
        slide += f"{block}\n\n"
    yield from filter(None, [slide])


def slides_of(path: Path, folder: Path) -> Iterator[str]:
    for number, cell in enumerate(nbformat.read(path, as_version=4).cells):
        tags = set(cell.metadata.get("tags", ()))
        if cell.cell_type == "markdown":
            # A slide links to nothing, since the notebooks are not beside it.
            text = re.sub(r"\[([^]]+)\]\((?!https:)[\w./#-]+\)", r"\1", cell.source)
            if "reveal" in tags:
                text = re.sub(r"</?details>|<summary>.*?</summary>", "", text)
                text = f"**The answer.** {text.strip()}"
            elif not number:  # "In short" gives the answer away
                text = re.sub(r"(?s)<details>.*?</details>|\*\*Read first.*", "", text)
            yield from map(from_markdown, [text] if "<details>" in text else text_slides(text))
        elif "setup" not in tags:
            pictures = (folder / f"{path.stem}_{number}_{i}.png" for i in range(len(cell.outputs)))
            outputs = list(filter(None, map(from_output, cell.outputs, pictures)))
            lines = cell.source.count("\n") + sum(1 + one.count("\n") for one in outputs)
            code = f"```python\n{cell.source}\n```"
            fits = lines <= 12 and not any("<img" in one for one in outputs)
            only_shows = "\n" not in cell.source and outputs  # one call, which gives a picture
            yield from (
                ["\n\n".join([code, *outputs])] if fits else [code, *outputs][bool(only_shows) :]
            )


def with_their_introductions(slides: Iterable[str]) -> list[str]:
    """Join a short text with the code after it, and hints with each other."""
    merged: list[str] = []
    for slide in slides:
        before = merged[-1] if merged else "```"
        is_text = not re.search(r"```|<(img|pre|details)|\*\*(Predict|The answer)|^# ", before)
        lines = len(before.split()) / 8 + slide.count("\n")
        are_hints = all("<summary>Hint" in one[:60] for one in (before, slide))
        if are_hints or (is_text and slide.startswith("```python") and lines <= LINES_ON_A_SLIDE):
            merged[-1] += f"\n\n{slide}"
        else:
            merged.append(slide)
    return merged


def write_slides(path: Path, folder: Path) -> None:
    texts = with_their_introductions(slides_of(path, folder / "pictures"))
    slides = (markdown.markdown(text, extensions=EXTENSIONS) for text in texts)
    sections = "\n".join(f'<section tabindex="-1">{slide}</section>' for slide in slides)
    sections = sections.replace('<img src="', '<img src="pictures/')
    sections = re.sub(r'<a href="\w+\.html">(.*?)</a>', r"\1", sections)  # that deck may be missing
    page = PAGE.format(title=html.escape(path.stem), slides=sections)
    (folder / f"{path.stem}.html").write_text(page, "utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefixes", nargs="*", help="lessons, such as 01 (default: all)")
    paths, folder = select(parser.parse_args().prefixes), ROOT / "build" / "slides"
    shutil.copytree(ROOT / "website" / "slides", folder, dirs_exist_ok=True)
    (folder / "pictures").mkdir(exist_ok=True)
    with open(folder / "slides.css", "a", encoding="utf-8") as styles:
        styles.write(HtmlFormatter(style="xcode").get_style_defs(".highlight"))
    for path in paths:
        write_slides(path, folder)
        print(folder / f"{path.stem}.html")


if __name__ == "__main__":
    main()
