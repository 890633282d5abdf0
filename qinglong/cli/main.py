"""The entry point: run the command, and turn failures into one line and an exit code."""

import gc
import os
import sys
from collections.abc import Callable, Sequence

from qinglong.cli.output.terminal import discard_output, explain
from qinglong.footprint import HANDOVER_VARIABLE, unload
from qinglong.model.errors import QinglongError, describe_fault

# What reads the command line and the settings file.
_ONLY_FOR_THE_START = (
    "argparse", "gettext", "qinglong.cli.arguments", "qinglong.cli.commands", "qinglong.cli.context",
    "qinglong.cli.dispatch", "qinglong.cli.manual", "qinglong.model.toml", "string", "tomllib",
)  # fmt: skip


def main(argv: Sequence[str] | None = None) -> int:
    code = exit_code_of(lambda: _run(sys.argv[1:] if argv is None else argv))
    try:
        sys.stderr.flush()
    except OSError:
        discard_output(sys.stderr)
    # At exit, the garbage collector would visit every object, which takes a tenth of a read command's time.
    gc.freeze()
    return code


def exit_code_of(command: Callable[[], int]) -> int:
    try:
        _prepare_streams()
        code = command()
        sys.stdout.flush()
        return code
    except QinglongError as error:
        return _fail(error.message, 2 if error.status in (400, 404) else 1)
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        discard_output()
        return 141
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror or error}.", 1)
    except Exception as error:
        return _fail(f"Unexpected {describe_fault(error)}. 'qinglong doctor' may tell why.", 1)


def _prepare_streams() -> None:
    """An init system may start us with a stream closed, and a locale may lack a task's characters."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]


def _fail(message: str, code: int) -> int:
    try:
        sys.stdout.flush()
    except OSError:
        discard_output()
    explain(f"qinglong: {message}")
    return code


def _run(argv: Sequence[str]) -> int:
    if HANDOVER_VARIABLE in os.environ:
        from qinglong.cli.serving import resume

        return resume()
    from qinglong.cli.dispatch import dispatch

    outcome = dispatch(argv)
    if isinstance(outcome, int):
        return outcome
    del dispatch
    unload(_ONLY_FOR_THE_START)
    return outcome()
