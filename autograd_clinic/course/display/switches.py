"""Sliders and buttons that switch between finished results.

Every result is in the output itself, so these need no kernel, and a saved notebook keeps them.
Where scripts are stripped, as in a notebook that is not yet trusted, they are a list of folds.
"""

import html
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from autograd_clinic.course.display.variants import effect_and_graph
from autograd_clinic.diagnosis import Picture
from helpers.training.runs import Case, Update

Setting = TypeVar("Setting")

_SHOW_THE_CHOSEN = (
    "const folds = [...this.querySelectorAll('details')], chosen = this.elements.choice.value;"
    "this.firstElementChild.style.display = '';"
    "folds.forEach((fold, i) => { fold.open = true;"
    " fold.style.display = i == chosen ? '' : 'none';"
    " fold.firstElementChild.style.display = 'none'; });"
    "if (this.elements.shown) this.elements.shown.value = folds[chosen].firstChild.textContent;"
)
# A picture that cannot load is the one trigger that works wherever outputs are put into a page.
_START = (
    '<img alt="" style="display:none" src="data:," '
    "onerror=\"this.parentNode.dispatchEvent(new Event('input'))\">"
)


@dataclass(frozen=True)
class Page:
    """HTML, and the same in plain words."""

    markup: str
    description: str

    def __repr__(self) -> str:
        return self.description

    def _repr_html_(self) -> str:
        # Jupyter would otherwise typeset whatever stands between two dollar signs.
        return f'<div class="tex2jax_ignore mathjax_ignore">{self.markup}</div>'


def slider(name: str, values: Iterable[Setting], show: Callable[[Setting], Picture | str]) -> Page:
    """Call `show` on each value, and put the pictures or texts that it returns on a slider."""
    results = {f"{name}: {value}": show(value) for value in values}
    if not results:
        raise ValueError("a slider needs at least one value")
    control = (
        f'<input type="range" name="choice" min="0" max="{len(results) - 1}" value="0" '
        f'aria-label="{html.escape(name)}" style="width:16em;vertical-align:middle"> '
        '<b><output name="shown"></output></b>'
    )
    words = [f"{label}. {_words(result)}" for label, result in results.items()]
    return _switch(control, {label: _markup(r) for label, r in results.items()}, words)


def switch_between(variants: Mapping[str, Update], case: Case) -> Page:
    """Make a button for each variant, which shows its effect and its marked graph."""
    if not variants:
        raise ValueError("switch_between needs at least one variant")
    folds, words = {}, []
    for name, update in variants.items():
        effect, graph = effect_and_graph(update, case)
        folds[name] = f"<p>{html.escape(str(effect))}</p>{_markup(graph)}"
        words.append(f"{name}. {_words(graph)}")
    buttons = "".join(
        f'<label style="margin-right:1.5em"><input type="radio" name="choice" value="{i}"'
        f"{'' if i else ' checked'}> {html.escape(name)}</label> "
        for i, name in enumerate(variants)
    )
    return _switch(buttons, folds, words)


def _switch(controls: str, folds: Mapping[str, str], words: list[str]) -> Page:
    body = "".join(
        f"<details{'' if i else ' open'}><summary>{html.escape(label)}</summary>{markup}</details>"
        for i, (label, markup) in enumerate(folds.items())
    )
    return Page(
        f'<form onsubmit="return false" oninput="{html.escape(_SHOW_THE_CHOSEN)}">'
        f'<div style="display:none">{controls}</div>{body}{_START}</form>',
        "\n".join(words),
    )


def _words(result: Any) -> str:
    return result.description if isinstance(result, Picture) else str(result)


def _markup(result: Any) -> str:
    if isinstance(result, Picture):
        return result.as_html()
    return f"<pre>{html.escape(str(result))}</pre>"
