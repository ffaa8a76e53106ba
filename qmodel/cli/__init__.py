"""The `qmodel` command: arguments in, one library call, output.

Nothing more is imported until Ctrl-C is in hand.
"""

import atexit
import gc
import os
import signal
import sys
from collections.abc import Sequence

ERROR, CRASH, INTERRUPTED, PIPE_CLOSED = 2, 70, 130, 141


class _Interrupts:
    """Ctrl-C and SIGTERM, which are only noted until `raising` is set.

    Raised within an import, one may be printed, swallowed or turned into another error.
    """

    came = raising = False

    def __enter__(self) -> "_Interrupts":
        # A shell starts a background job deaf to Ctrl-C, and so it stays.
        deaf = signal.getsignal(signal.SIGINT) == signal.SIG_IGN
        numbers = [signal.SIGTERM] if deaf else [signal.SIGTERM, signal.SIGINT]
        self._handlers = {number: signal.signal(number, self._note) for number in numbers}
        self._hook, sys.unraisablehook = sys.unraisablehook, self._unraisable
        return self

    def __exit__(self, *error: object) -> None:
        sys.unraisablehook = self._hook
        for number, handler in self._handlers.items():
            signal.signal(number, handler)

    def _note(self, *_: object) -> None:
        self.came = True
        if self.raising:
            raise KeyboardInterrupt

    def _unraisable(self, lost: "sys.UnraisableHookArgs") -> None:
        if lost.exc_type is not KeyboardInterrupt:
            self._hook(lost)


def main(argv: Sequence[str] | None = None) -> int:
    with _Interrupts() as interrupts:
        try:
            status = _run(argv, interrupts)
        except KeyboardInterrupt:
            return INTERRUPTED
        except Exception:
            if not interrupts.came:
                sys.excepthook(*sys.exc_info())
            status = CRASH  # Python's own is 1, which says that a check found a surprise.
        finally:
            interrupts.raising = False
    return INTERRUPTED if interrupts.came and status != ERROR else status


def _run(argv: Sequence[str] | None, interrupts: _Interrupts) -> int:
    from qmodel.cli.arguments import parser
    from qmodel.errors import QModelError

    arguments = vars(parser().parse_args(argv))
    # Starting BLAS's threads costs more than they would save on these small matrices.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    atexit.register(gc.freeze)  # Spares a last collection of every library's objects.
    encoding = "utf-8" if arguments.get("json") else None
    sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")  # type: ignore[union-attr]
    from qmodel.cli import commands

    interrupts.raising = True
    if interrupts.came:
        return INTERRUPTED
    try:
        status = int(getattr(commands, arguments.pop("command"))(**arguments))
        sys.stdout.flush()
        return status
    except QModelError as error:
        return _fail(str(error))
    except MemoryError:
        return _fail("Out of memory. Use fewer variables with --only, or a shorter log.")
    except BrokenPipeError:  # The reader, such as `head`, has had enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return PIPE_CLOSED
    except OSError as error:
        return _fail(f"{error.filename or 'The system refused'}: {error.strerror}.")


def _fail(message: str) -> int:
    from qmodel.views.text import printable

    print(f"qmodel: {printable(message)}", file=sys.stderr)
    return ERROR
