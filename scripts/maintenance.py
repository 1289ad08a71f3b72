"""What the maintainers' scripts share: finding notebooks, and naming the machine."""

import inspect
import json
import os
import platform
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from autograd_clinic.course import catalogue

ROOT = Path(__file__).resolve().parent.parent


def path_of(entry: catalogue.Entry) -> Path:
    return ROOT / "notebooks" / entry.file_name


NOTEBOOKS = [path_of(entry) for entry in catalogue.BY_NUMBER]
LESSONS = [path_of(entry) for entry in catalogue.LESSONS]


def select(prefixes: Sequence[str], among: Sequence[Path] = NOTEBOOKS) -> list[Path]:
    for prefix in prefixes:
        if not any(path.name.startswith(prefix) for path in among):
            raise SystemExit(f"{prefix!r} starts none of: {', '.join(p.stem for p in among)}")
    return [path for path in among if path.name.startswith(tuple(prefixes) or "")]


def fixed_update(lesson: ModuleType) -> Any:
    """The correct function that a lesson's `train` takes first, which is usually `update`."""
    name = next(iter(inspect.signature(lesson.train).parameters))
    return getattr(lesson, "QNetwork" if name == "network_class" else name)


def machine() -> dict[str, Any]:
    import torch

    info = Path("/proc/cpuinfo")
    lines = info.read_text("utf-8").splitlines() if info.exists() else []
    models = [line.split(": ")[1] for line in lines if line.startswith("model name")]
    return {
        "cpu": models[0] if models else platform.processor(),
        "cores": os.cpu_count(),
        "gpu": torch.cuda.get_device_name() if torch.cuda.is_available() else None,
        "python": platform.python_version(),
        "torch": torch.__version__,
    }


def save(results: dict[str, Any], path: Path | str | None) -> None:
    """Write the results so far, so that a long run which is cut short loses little."""
    if path is not None:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        text = json.dumps({**results, "machine": machine()}, indent=2)
        draft = Path(f"{path}.part")
        draft.write_text(text + "\n", encoding="utf-8")
        draft.replace(path)
