"""Makes a bare `pytest --nbval` strict, from any folder, in the current environment."""

import gc
import os
import signal
from pathlib import Path

import pytest
import torch

from tests.course.gpu_results import Results

ROOT = Path(__file__).parent


def pytest_addoption(parser):
    parser.addoption("--timings", metavar="FILE", help="where the GPU tests write their results")
    parser.addoption("--minutes", type=float, help="after this long, skip the other GPU tests")
    parser.addoption("--gpu-device", default="cuda", help="such as cuda:1, or cpu for a rehearsal")


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config):
    if config.option.nbval_lax:
        raise pytest.UsageError("--nbval-lax compares no output here. Use --nbval.")
    config.option.nbval_sanitize_with = str(ROOT / "tests" / "nbval_sanitize.cfg")
    # Tests run side by side, and PyTorch's threads would wait for each other.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    torch.set_num_threads(1)
    # A lesson trains on three seeds. The tests take the first, and `make test-further` all three.
    os.environ.setdefault("CLINIC_MAX_SEEDS", "1")
    # The first notebook to need a language model downloads it, and nbval would compare the bar.
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    # A shell's background job inherits an ignored Ctrl-C, and several tests send one.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    config.option.nbval_current_env = True
    config.option.nbval_cell_timeout = 600
    config.pluginmanager.register(Results(config), "gpu-results")


def pytest_collection_finish():
    """A diagnosis often ends by searching the heap. Keep pytest and PyTorch out of that search."""
    torch.optim.SGD([torch.zeros(1)])  # the first optimizer imports a large part of PyTorch
    gc.freeze()


def pytest_collection_modifyitems(config, items):
    if torch.cuda.is_available() or config.option.gpu_device == "cpu":
        return
    for item in items:
        if item.get_closest_marker("gpu"):
            item.add_marker(pytest.mark.skip(reason="no CUDA device: the GPU path was not run"))
