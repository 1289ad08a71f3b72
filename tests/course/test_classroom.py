"""`autograd-clinic lessons` and `autograd-clinic check`."""

import nbformat
import pytest
from maintenance import NOTEBOOKS

from autograd_clinic.cli import main
from autograd_clinic.commands import check
from autograd_clinic.drawing import picture
from tests.course.support import cells, code_cells


def test_an_edited_notebook_is_never_overwritten(tmp_path, capsys):
    folder = tmp_path / "new" / "leçons"
    assert main(["lessons", str(folder)]) == 0
    edited, deleted = folder / NOTEBOOKS[1].name, folder / NOTEBOOKS[2].name
    edited.write_text("my work")
    deleted.unlink()
    assert main(["lessons", str(folder)]) == main(["lessons", "--student", str(folder)]) == 0
    assert edited.read_text() == "my work" and deleted.read_bytes() == NOTEBOOKS[2].read_bytes()
    assert f"Kept your {edited.name}" in capsys.readouterr().out


def test_a_file_in_place_of_the_folder_is_an_error(tmp_path, capsys):
    (tmp_path / "notes").write_text("mine")
    assert main(["lessons", str(tmp_path / "notes")]) == 2
    assert "not a folder" in capsys.readouterr().err


def test_student_copies_keep_the_code_and_lose_the_answers(tmp_path):
    main(["lessons", "--student", str(tmp_path)])
    for original in NOTEBOOKS:
        copy = tmp_path / original.name
        nbformat.validate(nbformat.read(copy, as_version=4))
        assert [c.source for c in code_cells(copy)] == [c.source for c in code_cells(original)]
        assert not any(cell.outputs or cell.execution_count for cell in code_cells(copy))
        assert "<summary>Show" not in copy.read_text("utf-8")
        assert len(cells(copy, "hint")) == len(cells(original, "hint"))
        assert f"/blob/student/notebooks/{original.name}" in cells(copy)[0].source


def test_this_machine_is_ready(capsys):
    assert main(["check"]) == 0
    assert capsys.readouterr().out.count("ok   ") == 5


def test_each_failure_says_what_to_do(monkeypatch, capsys):
    monkeypatch.setenv("CLINIC_DEVICE", "tpu")
    monkeypatch.setattr(picture, "which", lambda *args, **kwargs: None)
    monkeypatch.setattr(check.metadata, "requires", lambda name: ["torch>=99", "no-such-package"])
    monkeypatch.setattr("jupyter_core.paths.jupyter_path", lambda name: [])
    assert main(["check"]) == 1
    out = capsys.readouterr().out
    for advice in (
        'install "torch>=99"',
        "no-such-package is missing",
        "install graphviz",
        "--force-reinstall jupyterlab_widgets",
        "can only use: cpu",
        "Set it to one of those",
    ):
        assert advice in out


def test_a_helpers_file_of_ones_own_is_noticed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "helpers.py").touch()
    with pytest.raises(check.NotReady, match="hides the course"):
        check.device()
