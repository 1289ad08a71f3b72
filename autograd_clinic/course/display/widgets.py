"""The explorer of the first release's notebooks. It needs a kernel, unlike `switches`."""

import html
from collections.abc import Mapping, Sequence
from typing import Any

import ipywidgets

from autograd_clinic.course.display.graphs import Case, Update
from autograd_clinic.course.display.variants import effect_and_graph


class _Panel(ipywidgets.VBox):
    """A reader with no kernel sees the repr, so it is a sentence, and the same on every run."""

    def __init__(self, children: Sequence[ipywidgets.Widget], without_kernel: str) -> None:
        self._without_kernel = without_kernel
        super().__init__(children)

    def __repr__(self) -> str:
        return self._without_kernel


def explorer(variants: Mapping[str, Update], case: Case) -> ipywidgets.VBox:
    """Pick a variant, and see its marked graph."""
    if not variants:
        raise ValueError("the explorer needs at least one variant")
    choice = ipywidgets.RadioButtons(options=list(variants), layout={"width": "max-content"})
    caption = ipywidgets.HTML()
    image = ipywidgets.Image(format="png", layout={"max_width": "100%", "height": "auto"})

    def show(name: str) -> None:
        effect, graph = effect_and_graph(variants[name], case)
        if isinstance(graph, str):
            image.value, description = b"", graph
        else:
            image.value, image.width, description = graph.png, graph.width, graph.description
        image.layout.display = None if image.value else "none"
        caption.value = f"<b>{html.escape(str(effect))}</b><br>{html.escape(description)}"

    def on_choice(change: Any) -> None:
        # Jupyter hides an exception in a callback, and the old graph would pass for the new one.
        try:
            show(change["new"])
        except Exception as error:
            caption.value, image.value = html.escape(f"{type(error).__name__}: {error}"), b""

    show(choice.value)
    choice.observe(on_choice, names="value")
    return _Panel([choice, caption, image], "[Run this cell to switch between the variants.]")
