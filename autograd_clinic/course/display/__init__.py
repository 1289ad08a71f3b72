"""Pictures, plots and widgets. Each picture is a PNG with a description that has no score in it."""

from autograd_clinic.course.display.behaviour import (
    plot_assignment,
    plot_driving,
    plot_episode,
    plot_maze,
    plot_memory,
    plot_swing,
)
from autograd_clinic.course.display.curves import plot_runs, plot_speed
from autograd_clinic.course.display.errors import expect_error
from autograd_clinic.course.display.graphs import marked_graph, torchviz_graph
from autograd_clinic.course.display.variants import gradient_table
from autograd_clinic.course.display.widgets import explorer, train_all, train_yours

__all__ = [
    "expect_error",
    "explorer",
    "gradient_table",
    "marked_graph",
    "plot_assignment",
    "plot_driving",
    "plot_episode",
    "plot_maze",
    "plot_memory",
    "plot_runs",
    "plot_speed",
    "plot_swing",
    "torchviz_graph",
    "train_all",
    "train_yours",
]
