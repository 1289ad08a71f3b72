"""The whole report as one HTML page that needs no other file."""

import html
from collections.abc import Sequence

from ..drawing.picture import Picture
from .summary import Summary, lesson_as_html

# The command overwrites only a page that has this within its first 200 bytes.
GENERATOR_TAG = '<meta name="generator" content="autograd-clinic">'
_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; max-width: 52rem; margin: 2rem auto; padding: 0 1rem }
h1 { font-size: 1.4rem } h2 { font-size: 1.1rem } li { margin: 0.3em 0; overflow-wrap: anywhere }
ol > li { margin-bottom: 1.5em } code { background: #8882; padding: 0 0.2em; border-radius: 3px }
table { border-collapse: collapse; margin: 0.6em 0 0; display: block; overflow-x: auto }
th, td { text-align: right; padding: 0.15em 0.8em; border-bottom: 1px solid #8886 }
pre { white-space: pre-wrap }
img { max-width: 100%; display: block; margin: 1em 0 }
"""


def render_page(
    summary: Summary, program: str, pictures: Sequence[Picture], messages: Sequence[str]
) -> str:
    """Return the page. `messages` say how the run ended, and why a picture is missing."""
    error = f"<p>The script raised:</p><pre>{html.escape(summary.error)}</pre>"
    parts = [error] if summary.error else []
    parts.append(summary.as_html(standalone=True))
    method = lesson_as_html("20_method")
    parts.append(f"<p>For a bug that is not found here, follow the method: {method}</p>")
    parts += [f"<p>{html.escape(text)}</p>" for text in messages if text]
    parts += ["<h2>The marked graph</h2>", *map(Picture.as_html, pictures)] if pictures else []
    return whole_page(f"Diagnosis of {program}", parts)


def whole_page(title: str, parts: Sequence[str]) -> str:
    head = [
        f'<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n{GENERATOR_TAG}',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        '<meta name="color-scheme" content="light dark">',
        f"<title>{html.escape(title)}</title>\n<style>{_STYLE}</style>",
    ]
    return "\n".join([*head, f"<h1>{html.escape(title)}</h1>", *parts, "</html>\n"])
