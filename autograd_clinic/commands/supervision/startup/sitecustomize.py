"""Python imports this as it starts, because the supervisor puts this folder on `PYTHONPATH`."""

import importlib.util
import os
import sys

_HERE = os.path.dirname(os.path.abspath(__file__))
_PACKAGE = os.path.normpath(os.path.join(_HERE, "..", "..", ".."))


def _start() -> None:
    # The script must find the path, and any `sitecustomize` of the user's, as under `python`.
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _HERE]
    this = sys.modules.pop(__name__)
    if importlib.util.find_spec(__name__) is None:
        sys.modules[__name__] = this
    else:
        importlib.import_module(__name__)

    # The script may start another Python, which need not have the package installed.
    if sys.version_info >= (3, 11) and "AUTOGRAD_CLINIC_RUN" in os.environ:
        file = os.path.join(_PACKAGE, "__init__.py")
        spec = importlib.util.spec_from_file_location("autograd_clinic", file)
        assert spec is not None and spec.loader is not None
        sys.modules[spec.name] = package = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(package)
        importlib.import_module("autograd_clinic.commands.supervision.monitor").start()


try:
    _start()
except Exception as error:
    # Python would go on after an exception here, and the script's writes would not be redirected.
    os.write(2, f"autograd-clinic: could not start the diagnosis: {error!r}\n".encode())
    os._exit(2)
