"""Outside the checkout: the wheel, a git URL, the setup cell and stamping."""

import os
import re
import shutil
import site
import subprocess
import sys
import tomllib
import venv
import zipfile
from pathlib import Path

import nbformat
import pytest
from colab_copies import branch_copies
from maintenance import NOTEBOOKS, ROOT, select
from stamp import published_at, stamp

from autograd_clinic.course import copies
from autograd_clinic.course.copies import example_copies, notebook_copies
from tests.course.support import cells, pip_arguments

SHIPPED = (
    "autograd_clinic",
    "helpers",
    "notebooks",
    "examples",
    "docs",
    "pyproject.toml",
    "README.md",
    "LICENSE",
)


@pytest.fixture
def copy_of_project(tmp_path):
    project = tmp_path / "project"
    project.mkdir()
    for name in SHIPPED:
        if (ROOT / name).is_dir():  # without what JupyterLab and Python have left in it
            shutil.copytree(
                ROOT / name, project / name, ignore=shutil.ignore_patterns(".*", "__pycache__")
            )
        else:
            shutil.copy(ROOT / name, project / name)
    return project


@pytest.fixture
def run_elsewhere(tmp_path):
    """Run Python in an empty folder, with every dependency and without the course."""
    # A copy of conda's Python would not find the shared libraries beside the original.
    venv.create(tmp_path / "env", symlinks=os.name != "nt")
    python = tmp_path / "env" / ("Scripts" if os.name == "nt" else "bin") / "python"
    folder = tmp_path / "my lessons"
    folder.mkdir()

    def run(*arguments, **variables):
        inherited = {
            k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "CLINIC_SOURCE")
        }
        return subprocess.run(
            [python, *arguments],
            cwd=folder,
            env=inherited | variables,
            capture_output=True,
            text=True,
        )

    # Links, not a .pth file, so that the course's own editable install can be left out.
    packages = Path(run("-c", "import site; print(site.getsitepackages()[-1])").stdout.strip())
    for entry in (entry for path in site.getsitepackages() for entry in Path(path).iterdir()):
        if "autograd_clinic" not in entry.name and not (packages / entry.name).exists():
            (packages / entry.name).symlink_to(entry)
    assert run("-c", "import autograd_clinic").returncode
    run.folder, run.packages = folder, packages
    return run


def run_notebook(run, name, **variables):
    sanitize = f"--nbval-sanitize-with={ROOT / 'tests' / 'nbval_sanitize.cfg'}"
    done = run("-m", "pytest", "-x", "--nbval", "--nbval-current-env", sanitize, name, **variables)
    assert done.returncode == 0, done.stdout[-3000:]


def test_the_wheel_holds_the_notebooks_and_examples_and_runs_a_notebook(
    copy_of_project, run_elsewhere
):
    strays = [
        "notebooks/.ipynb_checkpoints/01_mine.ipynb",
        "helpers/.ipynb_checkpoints/a.py",
        "examples/model.pt",
    ]
    for stray in strays:
        (copy_of_project / stray).parent.mkdir(exist_ok=True)
        (copy_of_project / stray).touch()
    subprocess.run([sys.executable, "-m", "build"], cwd=copy_of_project, check=True)
    (wheel,) = (copy_of_project / "dist").glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert not [
            name for name in archive.namelist() if "ipynb_checkpoints" in name or ".pt" in name
        ]
    assert run_elsewhere("-m", "pip", "install", "--no-deps", wheel).returncode == 0
    assert run_elsewhere("-m", "autograd_clinic", "lessons", ".").returncode == 0
    folder = run_elsewhere.folder
    written = {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}
    assert written == notebook_copies(student=False) | example_copies(student=False)
    run_notebook(run_elsewhere, NOTEBOOKS[0].name)

    (folder / "helpers").mkdir()
    for name in ("plots", "models"):  # the course has a `helpers.models` too
        (folder / "helpers" / f"{name}.py").write_text("MINE = True")
    done = run_elsewhere("-c", "from helpers import models, plots; print(models.MINE, plots.MINE)")
    assert done.stdout.split() == ["True", "True"], done.stderr


def test_installing_the_diagnosis_upgrades_neither_pytorch_nor_gymnasium():
    required = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"][
        "dependencies"
    ]
    assert [name for name in required if name.startswith(("torch", "gym", "numpy"))] == [
        "torch",
        "numpy",
    ]


@pytest.mark.further
def test_a_lone_notebook_installs_from_a_git_url(copy_of_project, run_elsewhere):
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for arguments in (["init"], ["add", "."], ["commit", "-m", "Test"]):
        subprocess.run([*git, *arguments], cwd=copy_of_project, check=True, capture_output=True)
    # Then only the setup cell can give torchviz its `distutils`, on Python 3.12 and later.
    for link in [
        *run_elsewhere.packages.glob("torchviz*"),
        *run_elsewhere.packages.glob("distutils-*.pth"),
    ]:
        link.unlink()
    lesson = shutil.copy(select(["01"])[0], run_elsewhere.folder)
    source = f"git+{copy_of_project.as_uri()}"
    done = run_elsewhere(
        "-c", "from nbclient.cli import main; main()", lesson, CLINIC_SOURCE=source
    )
    assert done.returncode == 0, done.stderr[-3000:]


def test_the_setup_cell_does_nothing_in_a_checkout():
    assert pip_arguments(NOTEBOOKS[0]) == []


def test_stamping_reaches_every_link_and_can_be_undone(copy_of_project):
    def contents():
        return {p: p.read_bytes() for p in copy_of_project.rglob("*") if p.is_file()}

    before, (repository, tag) = contents(), published_at()
    stamp(copy_of_project, "example/course", "v9.9")
    assert published_at(copy_of_project) == ("example/course", "v9.9")
    assert not [path for path, text in contents().items() if repository.encode() in text]
    for path in (copy_of_project / "notebooks").glob("*.ipynb"):
        assert f"example/course/blob/colab/notebooks/{path.name}" in cells(path)[0].source
        assert "git+https://github.com/example/course@v9.9" in cells(path, "setup")[0].source
    stamp(copy_of_project, repository, tag)
    assert contents() == before


@pytest.mark.parametrize("branch", ["colab", "student"])
def test_every_link_in_a_copy_for_colab_leads_to_a_file_of_its_branch(
    branch, copy_of_project, monkeypatch
):
    stamp(copy_of_project, "example/course", "v9.9")
    monkeypatch.setattr(copies, "notebooks_folder", lambda: copy_of_project / "notebooks")
    files = branch_copies("example/course", branch)
    home = f"example/course/blob/{branch}/notebooks/"
    hosts = {".ipynb": "https://colab.research.google.com/github/", ".py": "https://github.com/"}
    for name in (path.name for path in NOTEBOOKS):
        nbformat.validate(notebook := nbformat.reads(files[Path(name)].decode(), as_version=4))
        prose = [cell.source for cell in notebook.cells if cell.cell_type == "markdown"]
        outputs = [cell.get("outputs") for cell in notebook.cells]
        for target, anchor in re.findall(r"(\w+\.ipynb|\]\()#([^)]+)", str(prose)):
            content = files[Path(name if target == "](" else target)].decode()
            ids = [
                cell.metadata.id
                for cell in nbformat.reads(content, as_version=4).cells
                if cell.source.startswith("#")
            ]
            assert anchor in [f"scrollTo={one}" for one in ids]
        text = re.sub(r"```.*?```", "", f"{prose} {outputs}")
        links = re.findall(r'(?:\]\(|href=")([^)#"]+)', text)
        ours = [link for link in links if "example/" in link or not link.startswith("http")]
        assert len(ours) > 1
        for link in ours:
            host, _, target = link.partition(home)
            assert Path(target) in files and host == hosts[Path(target).suffix], link


def test_with_no_address_nothing_links_to_one(copy_of_project):
    stamp(copy_of_project, "--owner--/autograd-clinic", "v0.1.0")
    for path in [*copy_of_project.rglob("*.md"), *copy_of_project.rglob("*.ipynb")]:
        assert not re.search(r"(\]\(|href=)\S*--owner--", path.read_text("utf-8"))
