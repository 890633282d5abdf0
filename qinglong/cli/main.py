"""The entry point: find the command, load only its module, and turn failures into one line and an exit code."""

import gc
import os
import sys
from collections.abc import Callable, Sequence

from qinglong import __version__, settings
from qinglong.cli import arguments, manual
from qinglong.cli.context import Context
from qinglong.cli.manual import COMMANDS
from qinglong.cli.output.terminal import discard_output, explain
from qinglong.footprint import HANDOVER_VARIABLE
from qinglong.model.errors import InputError, QinglongError, describe_fault, suggestion

_HELP = ("help", "-h", "--help")
_BRIEF_COMMANDS = ("digest", "tasks", "runs", "show", "logs", "why")


def main(argv: Sequence[str] | None = None) -> int:
    code = exit_code_of(lambda: _dispatch(sys.argv[1:] if argv is None else argv))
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


def _dispatch(argv: Sequence[str]) -> int:
    if HANDOVER_VARIABLE in os.environ:
        from qinglong.cli.commands.serve import resume

        return resume()
    flags, words = arguments.take_settings(argv)
    if words[:1] in (["version"], ["--version"], ["-V"]):
        print(f"qinglong {__version__}")
        return 0
    if not words or words[0] in _HELP:
        if (topic := [word for word in words if word not in _HELP]) in ([], ["settings"]):
            print(manual.settings_help() if topic else manual.overview())
            return 0
        words = [*topic, "--help"]
    name = words.pop(_place_of_command(words))
    if name in _BRIEF_COMMANDS:
        # They end too soon for garbage to matter, and collecting it during their imports takes a tenth of their time.
        gc.set_threshold(100_000)
    parser = arguments.command_parser(name)
    try:
        args = parser.parse([*arguments.take_own_flags(flags, parser), *words])
    except SystemExit:  # argparse has printed the help.
        return 0
    args.command, args.json = name, bool(flags.pop("json", False))
    context = Context(args, settings.with_defaults({}) if name == "demo" else settings.resolve(flags))
    try:
        code: int = arguments.command_module(name).run(context)
        return code
    finally:
        context.close()


def _place_of_command(words: Sequence[str]) -> int:
    """Its own flags may come before it, and their values may be named like commands: `--task backup runs`."""
    if words[0] in COMMANDS:
        return 0
    if words[0].startswith("-"):
        parsers = {place: arguments.command_parser(word) for place, word in enumerate(words) if word in COMMANDS}
        for place, parser in parsers.items():
            if parser.first_operand(words) == place and not parser.unknown_flags(words[:place]):
                return place
        for place, parser in reversed(parsers.items()):
            parser.refuse_unknown_flags(words[:place])
    operands = [word for word in words if not word.startswith("-") and word not in COMMANDS]
    if not operands:
        flag = words[0].partition("=")[0]
        guess = arguments.flag_suggestion(flag, ["--help", "--version"])
        raise InputError(f"There is no flag {flag!r}.{guess} Or is the command's name missing?")
    name = words[0] if words[0] in operands else operands[-1]
    raise InputError(f"There is no command {name!r}.{suggestion(name, COMMANDS)} 'qinglong help' lists them.")
