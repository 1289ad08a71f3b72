"""Runs a notebook's cells in order, as `python -m` of this module. It never writes the notebook."""

import importlib.util
import os
import re
import sys
import tempfile
from pathlib import Path
from typing import Any

from autograd_clinic.course.notebook_file import NotebookCell, read_cells
from autograd_clinic.diagnosis.facts.cells import cell_file

SKIP = re.compile(r"# *clinic: *skip\b")
# These only measure or hide. Run by IPython, their code would lose its cell and its lines.
WRAPPING_MAGICS = re.compile(r"\A(\s*)%%(time|capture|prun)\b.*")


def code_cells(path: Path) -> list[NotebookCell]:
    return [cell for cell in read_cells(path) if cell.is_code and not SKIP.search(cell.source)]


def main() -> None:
    if importlib.util.find_spec("IPython") is None:
        sys.exit(f"A notebook needs IPython. Run: {sys.executable} -m pip install ipython")
    from IPython.core.compilerop import CachingCompiler
    from IPython.core.inputtransformer2 import leading_empty_lines
    from IPython.core.interactiveshell import InteractiveShell
    from traitlets.config import Config

    class Compiler(CachingCompiler):
        def get_code_name(self, *_: Any, **__: Any) -> str:
            return running

    class Shell(InteractiveShell):
        def enable_matplotlib(self, gui: Any = None) -> tuple[None, str]:
            return None, "agg"

        def showtraceback(self, *_: Any, **__: Any) -> None:
            """Python shows the one that ends the run."""

    sys.argv = sys.argv[1:]
    os.environ["MPLBACKEND"] = "agg"  # `plt.show()` would wait for a window to be closed
    config = Config({"HistoryManager": {"enabled": False}})
    shell = Shell.instance(
        config=config,
        compiler_class=Compiler,
        ast_node_interactivity="none",
        ipython_dir=tempfile.mkdtemp(),  # or IPython's own files count among the outputs
    )
    shell.input_transformer_manager.cleanup_transforms.remove(leading_empty_lines)
    path = Path(sys.argv[0])
    for place, _, source, tags in code_cells(path):
        running = cell_file(str(path), place)
        source = WRAPPING_MAGICS.sub(r"\1", source)
        is_magic = source.lstrip().startswith("%%")
        result = shell.run_cell(source.lstrip() if is_magic else source, store_history=True)
        if "raises-exception" not in tags:
            result.raise_error()


if __name__ == "__main__":
    main()
