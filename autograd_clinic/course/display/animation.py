"""A picture of a task with its rules, and an animation of agents that play it side by side."""

import io
import textwrap
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from IPython import get_ipython
from PIL import Image, ImageColor
from torch import Tensor

from autograd_clinic.course.display import completions
from autograd_clinic.course.display.canvas import GREEN, GREY, INK, PALE, RED, Canvas
from autograd_clinic.course.display.figures import COLOURS, UncompressedPicture, style_indices
from autograd_clinic.course.display.scenes import HEIGHT, SCENES, WIDTH, Scene
from autograd_clinic.diagnosis import Picture
from helpers.envs import Batch, CueRecall
from helpers.envs.base import BatchedEnv, Device
from helpers.language import ReverseDigits
from helpers.models import RecurrentQNet
from helpers.training.evaluation import as_actions
from helpers.training.rollout import Policy, collect

MAX_FRAMES, PAUSE_MILLISECONDS = 70, 2000


Task = type[BatchedEnv] | type[ReverseDigits]


def show_task(task: Task) -> Picture:
    """Draw a typical moment of one of the course's tasks, beside its rules."""
    canvas = Canvas(WIDTH + 400, HEIGHT - 20)
    if task is ReverseDigits:
        completions.draw_task(canvas)
    rules = completions.RULES if task is ReverseDigits else _draw_portrait(canvas, task)
    canvas.text((WIDTH / 2, 14), task.__name__, size=14, bold=True)
    by_verb = dict(zip(("Sees", "Does", "Earns"), rules))
    for row, (verb, rule) in enumerate(by_verb.items()):
        canvas.text((WIDTH + 20, 44 + 50 * row), verb, size=13, bold=True, anchor="la")
        canvas.text((WIDTH + 76, 44 + 50 * row), textwrap.fill(rule, 46), size=13, anchor="la")
    canvas.image.save(file := io.BytesIO(), "png")
    words = " ".join(f"{verb}: {rule}." for verb, rule in by_verb.items())
    return Picture(file.getvalue(), f"The task {task.__name__}. {words}")


def environments_as_pictures() -> None:
    """Make this notebook show an environment as `show_task` draws it."""
    if shell := get_ipython():
        for task in SCENES:
            shell.display_formatter.mimebundle_formatter.for_type(
                task, lambda _, task=task: show_task(task)._repr_mimebundle_()
            )


def _draw_portrait(canvas: Canvas, task: Any) -> tuple[str, ...]:
    """Draw the task after a few fixed actions, and return its rules."""
    scene = _scene_of(task)
    env = scene.start("cpu") if scene.in_turn else task(4 if task is CueRecall else 1, seed=2)
    shape = (env.num_envs, *(env.action_space.shape or ()))
    steps = Batch.stack([env.step(torch.full(shape, action)) for action in scene.portrait])
    scene.draw(canvas, [steps[:, copy] for copy in range(env.num_envs)], COLOURS[0])
    return scene.rules


def animate(
    task: Task, policies: Mapping[str, Policy | RecurrentQNet], device: Device = "cpu"
) -> Picture:
    """Play each policy from the same start, as an animated PNG whose first frame is the end.

    In a task with a choice of actions, a policy may be a network: its largest output is taken.
    For `ReverseDigits`, the policies are language models.
    """
    if not 0 < len(policies) <= len(COLOURS):
        raise ValueError(f"animate shows 1 to {len(COLOURS)} policies, not {len(policies)}")
    if task is ReverseDigits:
        frames, milliseconds = completions.frames(policies, device), 250
    else:
        scene = _scene_of(task)
        frames, milliseconds = _frames(scene, policies, device), max(scene.milliseconds, 80)
    palette = _palette()
    # Each frame is reduced as it is drawn. In full colour, all of them would take 200 MB.
    first, *rest = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames)
    durations = [PAUSE_MILLISECONDS, *[milliseconds] * len(rest)]
    file = io.BytesIO()
    first.save(file, "png", save_all=True, append_images=rest, duration=durations, loop=0)
    return UncompressedPicture(
        file.getvalue(), f"An animation of {' beside '.join(policies)}, playing {task.__name__}."
    )


def _frames(
    scene: Scene, policies: Mapping[str, Policy | RecurrentQNet], device: Device
) -> Iterator[Image.Image]:
    played = {
        name: first_episodes(scene.start(device), policy) for name, policy in policies.items()
    }
    longest = max(_length(scene, episodes) for episodes in played.values())
    # The first moments decide most episodes, so a long one speeds up as it goes.
    spacing = torch.logspace(0, 1, MAX_FRAMES - 10, base=10) - 1
    later = (10 + (longest - 10) * spacing / 9).round().long().tolist()
    times = list(range(1, longest + 1)) if longest <= MAX_FRAMES else [*range(1, 10), *later]
    return (_frame(scene, played, time) for time in [longest, *sorted(set(times))[:-1]])


def _scene_of(task: Any) -> Scene:
    if task not in SCENES:
        known = ", ".join(known.__name__ for known in SCENES)
        raise ValueError(f"there is no picture of {task!r}; give one of the classes {known}")
    return SCENES[task]


def first_episodes(env: BatchedEnv, policy: Policy | RecurrentQNet) -> list[Batch]:
    """Play the policy, and return the first episode of each parallel environment."""
    state = None

    def act(obs: Tensor) -> Tensor:
        nonlocal state
        if not isinstance(policy, RecurrentQNet):
            return as_actions(policy(obs), env.action_space)
        q, state = policy(obs, state)
        return q.argmax(dim=1)

    parts: list[Batch] = []
    has_ended = torch.zeros(env.num_envs, dtype=torch.bool)
    while not has_ended.all():
        parts.append(part := collect(env, act, min(env.time_limit, 25)).map(Tensor.cpu))
        has_ended |= (part.terminated | part.truncated).any(dim=0)
    steps = Batch.stack(parts).flatten()
    ends = (steps.terminated | steps.truncated).long().argmax(dim=0)
    return [steps[: end + 1, copy] for copy, end in enumerate(ends.tolist())]


def _length(scene: Scene, episodes: list[Batch]) -> int:
    return len(episodes) if scene.in_turn else max(map(len, episodes))


def _frame(scene: Scene, played: Mapping[str, list[Batch]], time: int) -> Image.Image:
    frame, numbers = Canvas(WIDTH * len(played), HEIGHT).image, style_indices(played)
    for column, (name, episodes) in enumerate(played.items()):
        canvas, colour = Canvas(WIDTH, HEIGHT), COLOURS[numbers[name]]
        so_far = episodes[:time] if scene.in_turn else [steps[:time] for steps in episodes]
        scene.draw(canvas, so_far, colour)
        canvas.text((WIDTH / 2, 14), name, colour, 14, bold=True)
        if time >= _length(scene, episodes):
            canvas.text((WIDTH / 2, HEIGHT - 13), scene.outcome(episodes), size=13)
        else:
            canvas.text((WIDTH / 2, HEIGHT - 13), f"step {time}", GREY, 13)
        frame.paste(canvas.image, (column * canvas.image.width, 0))
    return frame


def _palette() -> Image.Image:
    """Return sixteen colours, so that a pixel takes half a byte. The greys smooth the letters."""
    greys = ["#ffffff", "#d0d4d9", "#b0b6bd", "#6e7781", "#4a5058", "#34393f"]
    colours = [*COLOURS, INK, GREY, PALE, RED, GREEN, *greys]
    image = Image.new("P", (1, 1))
    image.putpalette([channel for colour in colours for channel in ImageColor.getrgb(colour)])
    return image
