import json
import tempfile

import pytest

from autograd_clinic.commands.main import main


@pytest.fixture
def run(tmp_path, tmp_path_factory, monkeypatch):
    """Run the command on a source. Gives its status, and the JSON's findings if it wrote any."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path_factory.mktemp("temp")))

    def run(source, *options, name="train.py"):
        (tmp_path / name).write_bytes(source.encode() if isinstance(source, str) else source)
        status = main(["diagnose", "--json", "out.json", *options, name])
        path = tmp_path / "out.json"
        return status, json.loads(path.read_text())["findings"] if path.exists() else None

    return run
