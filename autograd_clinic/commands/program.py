"""The program that `diagnose` and `probe` run: a script, a module or a notebook, with arguments."""

import argparse
import importlib.util
import os
from collections.abc import Sequence
from pathlib import Path

from autograd_clinic.commands import CommandError, notebook
from autograd_clinic.commands.interpreter import choose_python
from autograd_clinic.commands.supervision.supervisor import Program
from autograd_clinic.commands.terminal import print_notice

# One of these after the script's name was probably meant for us.
OWN_OPTIONS = (
    "--json", "--graph", "--html", "--steps", "--seconds", "--accept", "--loss", "--python",
    "--allow-writes",
)  # fmt: skip


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-m", dest="is_module", action="store_true", help="SCRIPT is a module, as for `python -m`")
    add("--python", metavar="PATH", help="the Python to run it under; by default your terminal's")
    # Unlike a second positional argument, `PARSER` keeps a `--` that is meant for the script.
    what = "a Python file or a notebook, and then its own arguments"
    add("command_line", metavar="SCRIPT", nargs=argparse.PARSER, help=what)


def program_of(options: argparse.Namespace, may_write_in: Sequence[Path] = ()) -> Program:
    words = options.command_line
    script, *arguments = words[1:] if words[0] == "--" else words
    for argument in arguments:
        if (name := argument.partition("=")[0]) in OWN_OPTIONS:
            print_notice(
                f"{name} comes after {script}, so it goes to the script, not to {options.command}"
            )
    for allowed in may_write_in:
        if not allowed.is_dir():
            raise CommandError(f"--allow-writes: there is no folder {allowed}")
    folder, file = Path.cwd(), None
    if options.is_module:
        if script.endswith(".py") or not all(part for part in script.split(".")) or "/" in script:
            raise CommandError(f"-m takes a module's name, such as package.train, not {script}")
        source, arguments = f"import {script}", ["-m", script, *arguments]
    elif script.lower().endswith(".ipynb"):
        cells = [cell.source for cell in notebook.code_cells(Path(script))]
        source, folder = "\n".join(["import IPython", *cells]), Path(script).absolute().parent
        arguments = ["-m", notebook.__name__, os.path.abspath(script), *arguments]
    else:
        source, file = _source_of(script), script
    python = choose_python(options.python, source)
    return Program(python, folder, file, arguments, list(may_write_in), Path(script).name)


def _source_of(script: str) -> str:
    try:
        # From bytes, so that Python itself deals with a byte-order mark and a coding line.
        compile(content := Path(script).read_bytes(), script, "exec", dont_inherit=True)
    except OSError as error:
        raise CommandError(f"cannot read {script}: {error.strerror}") from None
    except (SyntaxError, ValueError) as error:
        if "null bytes" in str(error):
            raise CommandError(f"{script} is not UTF-8 text: save it as UTF-8") from None
        line = f":{error.lineno}" if isinstance(error, SyntaxError) and error.lineno else ""
        raise CommandError(f"{script}{line}: syntax error: {error.args[0]}") from None
    return importlib.util.decode_source(content)
