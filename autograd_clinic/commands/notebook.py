"""Runs a notebook's cells in order, as `python -m` of this module. It never writes the notebook."""

import importlib.util
import json
import os
import re
import sys
import tempfile
from pathlib import Path
from typing import Any

from autograd_clinic.commands import CommandError
from autograd_clinic.diagnosis.facts.cells import cell_file

SKIP = re.compile(r"# *clinic: *skip\b")
# These only measure or hide. Run by IPython, their code would lose its cell and its lines.
WRAPPING_MAGICS = re.compile(r"\A(\s*)%%(time|capture|prun)\b.*")


def code_cells(path: Path) -> list[tuple[int, str, bool]]:
    """Return each code cell's number among all cells, its source, and whether it may raise."""
    try:
        notebook = json.loads(path.read_bytes())
        language = notebook.get("metadata", {}).get("kernelspec", {}).get("language", "python")
        cells = [
            (
                place,
                "".join(c["source"]),
                "raises-exception" in c.get("metadata", {}).get("tags", ()),
            )
            for place, c in enumerate(notebook["cells"], 1)
            if c["cell_type"] == "code" and not SKIP.search("".join(c["source"]))
        ]
    except OSError as error:
        raise CommandError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, LookupError, TypeError, AttributeError):
        raise CommandError(f"{path} is not a notebook in Jupyter's format 4") from None
    if not language.lower().startswith("python"):
        raise CommandError(f"{path} is a notebook in {language}, not in Python")
    return cells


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
    for place, source, may_raise in code_cells(path):
        running = cell_file(str(path), place)
        source = WRAPPING_MAGICS.sub(r"\1", source)
        is_magic = source.lstrip().startswith("%%")
        result = shell.run_cell(source.lstrip() if is_magic else source, store_history=True)
        if not may_raise:
            result.raise_error()


if __name__ == "__main__":
    main()
