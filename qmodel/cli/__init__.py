"""The `qmodel` command: arguments in, one library call, output."""

import atexit
import gc
import os
import signal
import sys
from collections.abc import Sequence

from qmodel.cli.arguments import parser
from qmodel.errors import QModelError


def main(argv: Sequence[str] | None = None) -> int:
    arguments = vars(parser().parse_args(argv))
    # Starting BLAS's threads costs more than they would save on these small matrices.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    atexit.register(gc.freeze)  # Spares a last collection of every library's objects.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        from qmodel.cli import commands

        status = int(getattr(commands, arguments.pop("command"))(**arguments))
        sys.stdout.flush()
        return status
    except QModelError as error:
        return _fail(str(error))
    except MemoryError:
        return _fail("Out of memory. Use fewer variables with --only, or a shorter log.")
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # The reader, such as `head`, has had enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except OSError as error:
        return _fail(f"{error.filename or 'The system refused'}: {error.strerror}.")


def _fail(message: str) -> int:
    from qmodel.views.text import printable

    print(f"qmodel: {printable(message)}", file=sys.stderr)
    return 2
