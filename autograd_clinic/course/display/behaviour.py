"""Pictures of what a trained agent does."""

import math
from collections.abc import Callable, Mapping

import torch
from torch import Tensor

from autograd_clinic.course.display.animation import first_episodes
from autograd_clinic.course.display.figures import (
    COLOURS,
    GREY,
    LINE_STYLES,
    MARKERS,
    new_figure,
    style_numbers,
    to_picture,
)
from autograd_clinic.drawing.picture import Picture
from helpers.envs import Assignment, CartPole, CueRecall, GridWorld, LaneDriving, Pendulum
from helpers.envs.base import Device
from helpers.envs.grid_world import CELLS, MOVES, SIDE
from helpers.training.rollout import Policy, collect


def plot_episode(policies: Mapping[str, Policy], device: Device) -> Picture:
    """One CartPole episode for each policy, from the same start."""
    figure, (angle, position) = new_figure(2, height=2.8)
    for (name, policy), colour, style in zip(policies.items(), COLOURS, LINE_STYLES):
        obs = first_episodes(CartPole(1, device), policy)[0].next_obs
        label = f"{name}: {len(obs)} steps"
        angle.plot(obs[:, 2] * 180 / math.pi, style, color=colour, label=label)
        position.plot(obs[:, 0], style, color=colour)
    for panel, title, limit in (
        (angle, "Pole angle (degrees)", 12),
        (position, "Cart position", 2.4),
    ):
        panel.set(title=title, xlabel="Step", ylim=(-1.3 * limit, 1.3 * limit))
        for side in (-1, 1):
            panel.axhspan(side * limit, side * 2 * limit, color="#eeeeee")
        panel.text(0.98, 0.92, "episode ends", transform=panel.transAxes, ha="right", color=GREY)
    figure.legend(loc="outside lower center", ncols=len(policies), frameon=False)
    return to_picture(
        figure, f"The pole's angle and the cart's position for {' and '.join(policies)}."
    )


def plot_swing(policies: Mapping[str, Policy], device: Device) -> Picture:
    """One Pendulum episode for each policy, from hanging straight down."""
    figure, (height, torque) = new_figure(2, height=2.8)
    for (name, policy), colour, style in zip(policies.items(), COLOURS, LINE_STYLES):
        env = Pendulum(1, device)
        env.state = torch.tensor([[math.pi, 0.0]], device=device)
        env.obs = env.observe(env.state)
        steps = first_episodes(env, policy)[0]
        label = f"{name}: return {steps.reward.sum():.0f}"
        height.plot(steps.obs[:, 0], style, color=colour, label=label)
        torque.plot(steps.action[:, 0], style, color=colour)
    height.set(title="Height of the tip", xlabel="Step")
    height.set_yticks([-1, 0, 1], ["hanging", "level", "upright"])
    torque.set(title="Torque", xlabel="Step")
    figure.legend(loc="outside lower center", ncols=len(policies), frameon=False)
    return to_picture(figure, f"The pendulum's height and the torque for {' and '.join(policies)}.")


def plot_maze(values: Mapping[str, Tensor], gamma: float) -> Picture:
    """Each cell's value, and the greedy move from it. A move into a wall has a red frame."""
    figure, axes = new_figure(len(values), height=3.6, width=min(9, 3.6 * len(values)))
    figure.set_layout_engine("constrained", h_pad=0.12)
    env = GridWorld(1)
    for panel, (name, value) in zip(axes, values.items()):
        value = value.detach().cpu()
        shade = torch.full_like(value, torch.nan)
        shade[env.starts] = value[env.starts]
        panel.imshow(shade.view(SIDE, SIDE), cmap="Blues", vmin=0, vmax=2)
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


def plot_driving(policies: Mapping[str, Policy], device: Device) -> Picture:
    """Each policy's path along the same road."""
    figure, (road,) = new_figure(height=2.2)
    for (name, policy), colour, style in zip(policies.items(), COLOURS, LINE_STYLES):
        steps = first_episodes(LaneDriving(1, device), policy)[0]
        travelled = (steps.reward != 0).cumsum(0)
        label = f"{name}: return {steps.reward.sum():g}"
        road.plot(
            [0, *travelled], [0, *steps.next_obs[:, 0]], style, color=colour, lw=2, label=label
        )
        rows = (steps.obs[:, 1] == 1) & (steps.reward != 0)
        for x, blocked in zip(travelled[rows], steps.obs[rows, 2:]):
            lanes = blocked.nonzero()[:, 0] - 1
            road.scatter([x] * len(lanes), lanes, marker="s", s=170, color="#999999")
        if steps.terminated[-1]:
            road.scatter(
                travelled[-1], steps.next_obs[-1, 0], marker="X", s=150, color=colour, zorder=3
            )
    road.set(xlabel="Distance (squares are parked cars, a cross is a crash)", ylim=(2.4, -2.4))
    road.set_yticks([-1, 0, 1], ["left", "middle", "right"])
    for edge in (-1.5, 1.5):
        road.axhline(edge, color=GREY)
    figure.legend(loc="outside upper center", ncols=len(policies), frameon=False)
    return to_picture(figure, f"The path between the parked cars for {' and '.join(policies)}.")


@torch.no_grad()
def plot_memory(networks: Mapping[str, torch.nn.Module], device: Device) -> Picture:
    """One episode's frames, and how far apart the two cues leave each network's cell state."""
    env = CueRecall(256, device)
    upright = env.state[:, 0] == 1
    obs = collect(env, lambda obs: torch.zeros_like(env.elapsed), env.time_limit).obs
    figure, (frames, gaps) = new_figure(2, height=2.8, width_ratios=(1, 1.3))
    strip = obs[:, 0, :-1].reshape(3, 3, env.side, env.side).cpu()
    strip = torch.nn.functional.pad(strip, (0, 1, 0, 1), value=torch.nan)
    frames.imshow(strip.transpose(1, 2).flatten(0, 1).flatten(1), cmap="gray_r", vmin=-0.1, vmax=1)
    frames.set_title("The nine frames of one episode")
    frames.axis("off")
    for name, number in style_numbers(networks).items():
        network = networks[name]
        state, distances = None, []
        for frame in obs:
            _, state = network(frame, state)
            distances.append(float((state[0][upright].mean(0) - state[0][~upright].mean(0)).norm()))
        look = {"ls": LINE_STYLES[number], "marker": MARKERS[number], "color": COLOURS[number]}
        gaps.plot(distances, label=name, **look)
    gaps.set(title="Distance between the two cues' hidden states", xlabel="Step", ylim=(0, None))
    gaps.legend(frameon=False)
    return to_picture(
        figure,
        f"An episode's frames, and how much of the cue stays in the hidden state of "
        f"{' and '.join(networks)}.",
    )


def plot_assignment(policies: Mapping[str, Callable[[Tensor], Tensor]], device: Device) -> Picture:
    """Where each policy puts the facilities. A thicker line is a larger flow."""
    figure, axes = new_figure(len(policies), height=3.3)
    problem = Assignment(1)
    for panel, (name, policy) in zip(axes, policies.items()):
        steps = first_episodes(Assignment(1, device), policy)[0]
        places = problem.sites[steps.action]
        for a, b in problem.flows[: len(places), : len(places)].triu().nonzero().tolist():
            panel.plot(
                *places[[a, b]].T, color=COLOURS[0], lw=0.8 * float(problem.flows[a, b]), alpha=0.5
            )
        for facility, (x, y) in zip("ABCDEFG", places):
            panel.text(
                x, y, facility, ha="center", va="center", bbox={"boxstyle": "circle", "fc": "white"}
            )
        panel.set(title=f"{name}: cost {-steps.reward.sum():g}", aspect="equal")
        panel.margins(0.1)
        panel.axis("off")
    return to_picture(
        figure, f"The facilities and their flows, as placed by {' and '.join(policies)}."
    )
