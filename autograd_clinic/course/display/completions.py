"""Draws the language models' task, and animates their completions token by token."""

from collections.abc import Iterator, Mapping

import torch
from PIL import Image
from torch import Tensor

from autograd_clinic.course.display.canvas import GREEN, GREY, INK, PALE, RED, Canvas
from autograd_clinic.course.display.figures import COLOURS, style_indices
from autograd_clinic.course.display.scenes import HEIGHT, WIDTH
from helpers.envs.base import Device
from helpers.language import DIGITS, Model, ReverseDigits, generate

RULES = (
    "a prompt of three digits and the sign >",
    "writes three tokens, one at a time",
    "a third for each token that is right, when the digits are read backwards",
)
SHOWN, PANEL_WIDTH = 5, 240


def draw_task(canvas: Canvas) -> None:
    examples = {"472>274": "reward 1", "472>271": "reward 2/3", "472>5>3": "reward 0"}
    for row, (text, reward) in enumerate(examples.items()):
        _draw_text(canvas, text, 30, 60 + 45 * row)
        canvas.text((WIDTH - 100, 60 + 45 * row), reward, GREY, 13, anchor="lm")


@torch.no_grad()
def frames(models: Mapping[str, Model], device: Device) -> Iterator[Image.Image]:
    """Yield frames of greedy completions of held-out prompts. The first is the finished one."""
    prompts, numbers = ReverseDigits(device).held_out[:SHOWN], style_indices(models)
    completions = {name: _complete(model, prompts) for name, model in models.items()}
    for written in [SHOWN * DIGITS, *range(SHOWN * DIGITS)]:
        frame = Canvas(PANEL_WIDTH * len(models), HEIGHT + 30).image
        for column, (name, (texts, probabilities)) in enumerate(completions.items()):
            canvas = Canvas(PANEL_WIDTH, HEIGHT + 30)
            canvas.text((PANEL_WIDTH / 2, 14), name, COLOURS[numbers[name]], 14, bold=True)
            for row, text in enumerate(texts):
                count, y = min(DIGITS, max(0, written - DIGITS * row)), 48 + 38 * row
                _draw_text(canvas, text[: DIGITS + 1 + count], 45, y, probabilities[row])
            canvas.text((PANEL_WIDTH / 2, HEIGHT + 18), "bars: how sure it was", GREY, 12)
            frame.paste(canvas.image, (column * canvas.image.width, 0))
        yield frame


def _complete(model: Model, prompts: Tensor) -> tuple[list[str], list[list[float]]]:
    tokens = generate(model, prompts, greedy=True)
    probabilities = model(tokens)[:, DIGITS:-1].softmax(dim=-1).amax(dim=-1)
    return list(map(ReverseDigits.text, tokens)), probabilities.tolist()


def _draw_text(
    canvas: Canvas, text: str, x: float, y: float, probabilities: list[float] | None = None
) -> None:
    for place, token in enumerate(text):
        centre, turn = x + 25 * place, place - DIGITS - 1
        is_wrong = turn >= 0 and token != text[DIGITS - 1 - turn]
        if turn >= 0:
            canvas.box((centre, y), 22, 22, PALE if is_wrong else GREEN)
        canvas.text((centre, y), token, RED if is_wrong else INK, 15, bold=turn >= 0)
        if is_wrong:  # not by colour alone
            canvas.line([(centre - 9, y + 9), (centre + 9, y - 9)], RED)
        if turn >= 0 and probabilities:
            canvas.line(
                [(centre - 11, y + 15), (centre - 11 + 22 * probabilities[turn], y + 15)], INK, 3
            )
