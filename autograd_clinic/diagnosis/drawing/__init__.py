"""Draws a recording as the marked graph. It draws the marks that it is given, and knows no rule.

`focus` chooses the values to show, and `boxes` groups them into a `Diagram`. `dot_graph` gives each
box its label, `fault_marks` adds the red notes, and `render` hands the result to Graphviz. For a
before-and-after pair, `matching` finds what corresponds, `fixed_marks` adds the green notes, and
`pair` gives both halves one layout.
"""
