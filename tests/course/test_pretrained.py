"""Downloading and loading the language models, and what the lessons say of transformers."""

import itertools
import os
import subprocess
import sys

import pytest
import torch
import transformers
from maintenance import path_of, select
from peft import LoraConfig, get_peft_model

from autograd_clinic import watch
from autograd_clinic.course.catalogue import LESSONS
from autograd_clinic.course.exercises.pretrained import tiny_gpt2
from autograd_clinic.course.machine_test import GPU_MODEL, SMALL_MODEL
from helpers import display, pretrained
from tests.course.support import NOT_DIAGNOSED, PRETRAINED, cells, lesson_at, quick_lesson_at


def test_a_downloaded_model_loads_without_the_network_and_has_no_dropout(monkeypatch):
    pretrained.download(SMALL_MODEL)
    monkeypatch.setattr("socket.socket.connect", lambda *_: pytest.fail("it used the network"))
    model, tokens = (pretrained.load_model(SMALL_MODEL).train(), torch.tensor([[464, 3807]]))
    assert not model.use_kernels
    assert model.dtype == torch.float32 and torch.equal(model(tokens).logits, model(tokens).logits)


@pytest.mark.parametrize(("flag", "status"), [("--models", 0), ("--download", 1)])
def test_without_the_models_and_the_network_it_says_what_to_do(flag, status, tmp_path):
    command = [sys.executable, "-m", "autograd_clinic.course.machine_test", flag]
    offline = os.environ | {"HF_HUB_CACHE": str(tmp_path), "HF_HUB_OFFLINE": "1"}
    done = subprocess.run(command, env=offline, capture_output=True, text=True)
    assert done.returncode == status and "--download" in done.stdout


@pytest.mark.parametrize("path", PRETRAINED, ids=lambda path: path.name[:2])
def test_check_downloads_the_models_that_the_lessons_use(path):
    assert quick_lesson_at(path).TRAINED_MODEL == SMALL_MODEL
    assert any(f'"{GPU_MODEL}" if device.type == "cuda"' in c.source for c in cells(path))


def test_checkpointing_has_the_default_and_the_guard_that_lesson_17_names():
    assert any("default in transformers 5.27" in cell.source for cell in cells(select(["17"])[0]))
    assert tuple(map(int, transformers.__version__.split(".")[:2])) >= (5, 27)
    for options, keeps_the_guard in [(None, False), ({"use_reentrant": True}, True)]:
        config = LoraConfig(target_modules=["c_attn"], fan_in_fan_out=True)
        model = get_peft_model(tiny_gpt2(), config).train()
        model.activation_checkpointing_enable(options)
        if not keeps_the_guard:
            model.disable_input_require_grads()
        assert model(torch.tensor([[1, 2]]), use_cache=False).logits.requires_grad


@pytest.mark.filterwarnings("error")
def test_a_table_shows_whatever_a_model_writes_as_text():
    table = display.text_table({"Text": ["$\\frac{$", "a\nb", "\u202e猫", "", "word " * 40]})
    assert table.alt.splitlines()[1:4] == ["$\\\\frac{$", "a\\nb", "\\u202e\\u732b"]
    with pytest.raises(ValueError, match="same length"):
        display.text_table({"a": [1], "b": []})


@pytest.mark.further
@pytest.mark.parametrize(
    "entry", [e for e in LESSONS if e.number in NOT_DIAGNOSED and e.finding], ids=lambda e: e.number
)
def test_the_diagnosis_finds_the_bug_on_the_real_model(entry):
    for name, train in lesson_at(path_of(entry)).trainers.items():
        with watch() as report:
            list(itertools.islice(train(0), 3))
        expected = [] if name == "fixed" else [(entry.finding, entry.name)]
        assert [(f.kind, f.lesson) for f in report.findings] == expected and report.judged, report
        assert not any("transformers" in finding.file for finding in report.findings)
