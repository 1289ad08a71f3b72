"""The `%%diagnose` cell magic."""

import sys
from typing import Any

from autograd_clinic.drawing.picture import GraphvizError
from autograd_clinic.recorder import Recorder
from autograd_clinic.report import Report


def load_ipython_extension(shell: Any) -> None:
    """Called by `%load_ext autograd_clinic`."""
    from IPython.core.error import UsageError
    from IPython.display import display

    def diagnose(line: str, cell: str) -> None:
        """Run the cell, then show the findings and the marked graph."""
        if line.strip():
            raise UsageError(f"%%diagnose takes no arguments, but got {line.strip()!r}")
        # The leading newline stands for the magic's own line, so that numbers match the cell's.
        source = "\n" * (1 + len(cell) - len(cell.lstrip("\n"))) + shell.transform_cell(cell)
        file = shell.compile.cache(source)
        code = compile(source, file, "exec")
        recorder = Recorder()
        report = Report(recorder.recording)
        try:
            with recorder.running():
                exec(code, shell.user_global_ns, shell.user_ns)
        finally:
            display(report)
            if recorder.recording.passes or report.findings:
                try:
                    display(report.graph())
                except GraphvizError as error:
                    print(error, file=sys.stderr)

    shell.register_magic_function(diagnose, "cell")
