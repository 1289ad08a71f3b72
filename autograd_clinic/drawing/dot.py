"""Writes a diagram in Graphviz's language, and as a sentence."""

import html
import os
import re
from collections import Counter
from itertools import takewhile

import graphviz

from autograd_clinic.drawing.boxes import Box, Diagram
from autograd_clinic.facts.marks import Mark
from autograd_clinic.facts.sites import Site

# Every colour has a shape, a line style or a word beside it that says the same.
RED, PALE_RED, BLUE, PALE_BLUE = "#b3261e", "#fde7e5", "#1f5fa8", "#dcebfb"
INK, GREY, PALE_GREY = "#1f2328", "#6a737d", "#eeeeee"
SANS, MONO = "DejaVu Sans,Helvetica,Arial", "DejaVu Sans Mono,Menlo,Consolas,monospace"
CHARACTERS_PER_LINE = 40
LEGEND = "solid arrow: a gradient flows back along it      dotted or dashed: none does"


def to_dot(diagram: Diagram) -> str:
    dot = graphviz.Digraph(
        graph_attr={"bgcolor": "white", "pad": "0.15", "nodesep": "0.3", "ranksep": "0.3"},
        node_attr={"shape": "box", "fontname": SANS, "fontsize": "12", "margin": "0.12,0.06"},
        edge_attr={"fontname": SANS, "fontsize": "11", "arrowsize": "0.7"},
    )
    ids = {box: f"box{index}" for index, box in enumerate(diagram.boxes)}
    looks = {box: _look(box) for box in diagram.boxes}
    edges = dict(diagram.edges)
    _draw_ending(dot, diagram, ids)

    notes: dict[object, str] = {}
    leads_to: dict[str, set[Box]] = {}
    for site, mark in diagram.marks:
        is_repeated = (mark.title, site.place) in notes
        name = notes.setdefault((mark.title, site.place), f"mark{len(notes)}")
        box = diagram.box_of.get(mark.value) if mark.value else None
        title = ("✂ " if mark.style == "cut" else "") + mark.title
        rows = [_row(title, RED, bold=True)]
        if box is None or box.weight or box.site.place != site.place:
            rows += _code(site, RED)
        else:  # the box beside it quotes the line
            rows.append(_row(f"at {_short(site)}", RED, size=10))
        if mark.write is not None:
            if mark.write.site is not site:
                rows += [_row("and then", RED), *_code(mark.write.site, RED)]
            rows += [_row(f"changes {_changed(mark)}", RED), _row("before the backward pass", RED)]
        if not is_repeated:
            dot.node(
                name,
                _label(rows),
                shape="note",
                style="filled",
                color=RED,
                fillcolor=PALE_RED,
                penwidth="2",
            )
        red = {"color": RED, "penwidth": "2.5", "fontcolor": RED}
        leaving = [edge for edge in edges if edge[0] is box and _leaves_by(diagram, mark, edge[1])]
        if box is not None and mark.style != "box" and leaving:
            style = "dashed" if mark.style == "cut" else "solid"
            targets = {edge[1] for edge in leaving}
            # A second cut goes through the same note only if that adds no path.
            goes_through = leads_to.get(name) == targets if is_repeated else True
            leads_to.setdefault(name, targets if goes_through else set())
            if goes_through:
                dot.edge(ids[box], name, style=style, arrowhead="none", **red)
            for edge in leaving:
                if not goes_through:
                    dot.edge(
                        ids[box],
                        ids[edge[1]],
                        label=" ✂ cut too" * (style == "dashed"),
                        style=style,
                        **red,
                    )
                elif not is_repeated:
                    dot.edge(name, ids[edge[1]], style=style, **red)
                del edges[edge]
        elif box is not None:
            looks[box] |= {"color": RED, "penwidth": "3"}
            dot.edge(name, ids[box], arrowhead="normal" if mark.write else "none", **red)
        elif not is_repeated:
            for target in [b for b in diagram.boxes if b.weights & mark.weights][:4]:
                looks[target] |= {"color": RED, "penwidth": "3"}
                dot.edge(name, ids[target], arrowhead="none", **red)

    quoted = Counter(
        box.site.place for box in diagram.boxes if box.network is None and box.weight is None
    )
    for box in diagram.boxes:
        dot.node(ids[box], _label(_rows(box, quoted)), **looks[box])
    for (start, end), flows in edges.items():
        dot.edge(
            ids[start],
            ids[end],
            style="solid" if flows else "dotted",
            color=INK if flows else GREY,
            penwidth="1.5",
        )
    legend = [_row(LEGEND, GREY, size=10)]
    if diagram.left_out:
        legend.append(
            _row(
                f"Cut short: {diagram.left_out} more boxes are not drawn. Arrows go through them.",
                INK,
            )
        )
    if diagram.other_losses:
        legend.append(_row("Other losses that can be drawn:", GREY, size=10))
        legend += [_row(other, GREY, size=10) for other in diagram.other_losses[:6]]
    dot.attr(label=_label(legend), labelloc="b", fontname=SANS)
    return dot.source


def describe(diagram: Diagram) -> str:
    sentences = list(dict.fromkeys(f"{mark.title} at {site}." for site, mark in diagram.marks))
    sentences = sentences or ["Nothing is marked."]
    fed = {_name(box) for box in diagram.boxes if box.weights - box.starved}
    starved = {_name(box) for box in diagram.boxes if box.starved} - fed
    if fed:
        sentences.append(f"The graph reaches {', '.join(sorted(fed))}.")
    if starved:
        sentences.append(f"No gradient for {', '.join(sorted(starved))}.")
    if diagram.left_out:
        sentences.append("The graph is cut short.")
    return "Marked graph. " + " ".join(sentences)


def _draw_ending(dot: graphviz.Digraph, diagram: Diagram, ids: dict[Box, str]) -> None:
    backward = diagram.backward
    if backward is None:
        return
    rows = _code(backward.site, INK)
    if backward.error:
        rows.append(_row("raises an error", RED, bold=True))
    dot.node("backward", _label(rows), style="rounded,bold", color=RED if backward.error else INK)
    for loss in backward.losses:
        if loss in diagram.box_of:
            style = "solid" if loss.attached else "dotted"
            dot.edge(ids[diagram.box_of[loss]], "backward", style=style, penwidth="1.5")


def _leaves_by(diagram: Diagram, mark: Mark, target: Box) -> bool:
    """Whether the edge into `target` carries the marked value, or something made from it."""
    assert mark.value is not None
    box, carried = diagram.box_of[mark.value], {mark.value}
    for value in sorted(box.values, key=lambda value: value.serial):
        if not carried.isdisjoint(diagram.inputs[value]):
            carried.add(value)
    return any(not carried.isdisjoint(diagram.inputs[value]) for value in target.values)


def _changed(mark: Mark) -> str:
    weight = mark.write.weight if mark.write else None
    return weight.name if weight and weight.name else "a saved tensor"


def _name(box: Box) -> str:
    if box.network is not None:
        return box.network.name
    paths = [weight.name.split(".") for weight in box.weights]
    shared = takewhile(lambda parts: len(set(parts)) == 1, zip(*paths))
    return ".".join(parts[0] for parts in shared) or "a weight"


def _look(box: Box) -> dict[str, str]:
    if not box.weights:
        return {
            "style": "rounded" if box.in_graph else "rounded,dashed",
            "color": INK if box.in_graph else GREY,
        }
    if box.starved == box.weights:
        return {"style": "filled,dashed", "color": GREY, "fillcolor": PALE_GREY}
    return {"style": "filled", "color": BLUE, "fillcolor": PALE_BLUE, "penwidth": "1.5"}


def _rows(box: Box, quoted: Counter[tuple[str, int]]) -> list[str]:
    rows = []
    if box.network is not None or box.weight is not None:
        times = f" ({len(box.calls)} calls)" if len(box.calls) > 1 else ""
        rows += [_row(line, INK, bold=True, size=14) for line in _wrapped(_name(box) + times)]
        if box.starved == box.weights:
            rows.append(_row("no gradient from here", INK))
        elif box.starved:
            rows.append(
                _row(f"{len(box.starved)} of {len(box.weights)} weights get no gradient", INK)
            )
    if box.weight is None and not (box.network and box.site.place in quoted):
        rows += _code(box.site, INK)
    if not box.weights and quoted[box.site.place] > 1 and not box.is_earlier:
        last = max(box.values, key=lambda value: value.serial)
        part = (
            last.via.removeprefix("Distribution.") if last.via.startswith("Dist") else last.op.name
        )
        rows.append(_row(f"up to {part}", GREY, size=10))  # tells the line's boxes apart
    if box.is_earlier:
        rows.append(_row("built before the last update", INK, bold=True, size=11))
    return rows


def _code(site: Site, colour: str) -> list[str]:
    lines = _wrapped(site.source.split("  #")[0])
    if len(lines) > 3:
        lines[2:] = [lines[2].rstrip() + " ..."]
    return [
        *(_row(line, colour, face=MONO, size=11) for line in lines),
        _row(_short(site), GREY, size=9),
    ]


def _short(site: Site) -> str:
    """The report has the whole path."""
    return os.path.basename(str(site))


def _wrapped(code: str) -> list[str]:
    """Code has few spaces, so a long run also breaks after a bracket or before a dot."""
    lines = [""]
    for run in re.split(r"(?<= )|(?<=\w\()(?=[a-z]\w)|(?<=\))(?=\.)", code):
        is_long = len(run.rstrip()) > CHARACTERS_PER_LINE
        for piece in re.split(r"(?<=[(\[,=/])|(?=\.\D)", run) if is_long else [run]:
            if lines[-1] and len(lines[-1] + piece.rstrip()) > CHARACTERS_PER_LINE:
                lines.append("")
            lines[-1] += piece
    return lines


def _row(text: str, colour: str, bold: bool = False, face: str = SANS, size: int = 12) -> str:
    # Graphviz expands backslash codes such as \N even in HTML labels, and rejects control codes.
    printable = "".join(c if c.isprintable() else " " for c in text).replace("\\", "\\\\")
    escaped = html.escape(printable).replace("]", "&#93;") or " "
    inner = f"<B>{escaped}</B>" if bold else escaped
    return (
        f'<TR><TD><FONT FACE="{face}" POINT-SIZE="{size}" COLOR="{colour}">{inner}</FONT></TD></TR>'
    )


def _label(rows: list[str]) -> str:
    return f'<<TABLE BORDER="0" CELLSPACING="0" CELLPADDING="1">{"".join(rows)}</TABLE>>'
