"""Find the command that a command line names, load only its module, and run it."""

import gc
from collections.abc import Callable, Sequence

from qinglong import __version__, settings
from qinglong.cli import arguments, manual
from qinglong.cli.context import Context
from qinglong.cli.manual import COMMANDS
from qinglong.model.errors import InputError, suggestion

_HELP = ("help", "-h", "--help")
_BRIEF_COMMANDS = ("digest", "tasks", "runs", "show", "logs", "why")


def dispatch(argv: Sequence[str]) -> int | Callable[[], int]:
    """The exit code. A command that runs for good gives the rest of its work instead, which needs no command line."""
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
        outcome: int | Callable[[], int] = arguments.command_module(name).run(context)
        return outcome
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
