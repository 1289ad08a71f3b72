"""For `autograd-clinic check`: name the device, train a lesson's agent, or fetch the models."""

import sys
import time

import torch

from autograd_clinic.course.loader import load_lesson
from helpers.training.device import device_name, prepare
from helpers.training.runs import as_goal, run_seed, seeds

SMALL_MODEL, GPU_MODEL = "distilbert/distilgpt2", "openai-community/gpt2"


def report_on_models(device: torch.device, may_download: bool) -> None:
    from helpers.pretrained import download, is_downloaded  # slow

    names = [SMALL_MODEL, GPU_MODEL] if device.type == "cuda" else [SMALL_MODEL]
    try:
        for name in names if may_download else ():
            download(name)
    except OSError as error:
        print(error)
        sys.exit(1)
    if all(map(is_downloaded, names)):
        print(f"{' and '.join(names)}, downloaded")
    else:
        print("a lesson downloads them when it needs them. To get them now, add --download")


def main(arguments: list[str]) -> None:
    device = prepare()
    if arguments in (["--models"], ["--download"]):
        return report_on_models(device, arguments == ["--download"])
    if not arguments:
        torch.ones(2, 2, device=device).square().sum().item()  # a wrong CUDA build fails here
        print(f"{device_name(device)}, with {torch.get_num_threads()} CPU thread(s)")
        return
    lesson = load_lesson(arguments[0])
    goal = as_goal(lesson.GOAL, lesson.score)
    for seed in seeds():  # one unlucky seed says nothing about the machine
        start = time.perf_counter()
        run = run_seed(lesson.trainers["fixed"], lesson.score, seed)
        if goal.is_met(run.score):
            print(f"{run.score:.0f} {goal.label}, in {time.perf_counter() - start:.0f} s")
            return
    sys.exit(f"The agent did not learn: {run.score:.0f} {goal.label}.")


if __name__ == "__main__":
    main(sys.argv[1:])
