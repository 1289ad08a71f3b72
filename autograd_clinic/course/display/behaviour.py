"""Pictures of what a trained agent does."""

from collections.abc import Mapping

import torch
from torch import Tensor

from autograd_clinic.course.display.figures import (
    COLOURS,
    GREY,
    LINE_STYLES,
    MARKERS,
    new_figure,
    style_indices,
    to_picture,
)
from autograd_clinic.diagnosis import Picture
from helpers.envs import CueRecall, GridWorld
from helpers.envs.base import Device
from helpers.envs.grid_world import CELLS, MOVES, SIDE
from helpers.training.rollout import collect


def plot_maze(values: Mapping[str, Tensor], gamma: float) -> Picture:
    """Plot each cell's value and its greedy move. A move into a wall has a red frame."""
    figure, axes = new_figure(len(values), height=3.6, width=min(9, 3.6 * len(values)))
    figure.set_layout_engine("constrained", h_pad=0.12)
    env = GridWorld(1)
    for panel, (name, value) in zip(axes, values.items()):
        value = value.detach().cpu()
        shade = torch.full_like(value, torch.nan)
        shade[env.starts] = value[env.starts]
        panel.imshow(shade.view(SIDE, SIDE).numpy(), cmap="Blues", vmin=0, vmax=2)
        moves = env.greedy_policy(value, gamma)(env.all_obs)
        for cell, kind in enumerate(CELLS):
            row, column = divmod(cell, SIDE)
            arrow = dict(zip(range(len(MOVES)), "↑→↓←"))[int(moves[cell])]
            text = {"#": "", "G": "goal", ".": f"{value[cell]:.2f}\n{arrow}"}[kind]
            if kind == "G" and name != "exact":  # it has no exact value, but a network gives it one
                text += f"\n({value[cell]:.2f})"
            panel.text(column, row, text, ha="center", va="center")
            if kind == "." and env.destinations[cell, moves[cell]] == cell:
                panel.bar(column, 0.92, 0.92, row - 0.46, fill=False, ec="#b3261e", lw=3)
            if kind == "#":
                panel.bar(column, 1, 1, row - 0.5, color=GREY)
        panel.set(
            title=name, xticks=[], yticks=[], xlim=(-0.5, SIDE - 0.5), ylim=(SIDE - 0.5, -0.5)
        )
        panel.spines[:].set_visible(True)
    return to_picture(figure, f"The maze's values and greedy moves: {', '.join(values)}.")


@torch.no_grad()
def plot_memory(networks: Mapping[str, torch.nn.Module], device: Device) -> Picture:
    """Plot an episode's frames, and how well each network's state tells the two cues apart."""
    env = CueRecall(256, device)
    upright = env.state[:, 0] == 1
    obs = collect(env, lambda obs: torch.zeros_like(env.elapsed), env.time_limit).obs
    figure, (frames, gaps) = new_figure(2, height=2.8, width_ratios=(1, 1.3))
    strip = obs[:, 0, :-1].reshape(3, 3, env.side, env.side).cpu()
    strip = torch.nn.functional.pad(strip, (0, 1, 0, 1), value=torch.nan)
    frames.imshow(
        strip.transpose(1, 2).flatten(0, 1).flatten(1).numpy(), cmap="gray_r", vmin=-0.1, vmax=1
    )
    frames.set_title("The nine frames of one episode")
    frames.axis("off")
    for name, number in style_indices(networks).items():
        network = networks[name]
        state, distances = None, []
        for frame in obs:
            _, state = network(frame, state)
            distances.append(float((state[0][upright].mean(0) - state[0][~upright].mean(0)).norm()))
        options = {"ls": LINE_STYLES[number], "marker": MARKERS[number], "color": COLOURS[number]}
        gaps.plot(distances, label=name, **options)
    gaps.set(title="Distance between the two cues' hidden states", xlabel="Step", ylim=(0, None))
    gaps.legend(frameon=False)
    return to_picture(
        figure,
        f"An episode's frames, and how much of the cue stays in the hidden state of "
        f"{' and '.join(networks)}.",
    )
