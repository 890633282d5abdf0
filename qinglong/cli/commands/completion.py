"""completion: a script that completes our commands and flags in a shell."""

import argparse

from qinglong.cli import manual
from qinglong.cli.arguments import Parser, command_module
from qinglong.cli.context import Context
from qinglong.model.errors import InputError
from qinglong.settings import SETTINGS

_WHERE = """\
Save it where your shell looks, and again after an upgrade:
  bash  ~/.local/share/bash-completion/completions/qinglong
  zsh   _qinglong, in a folder of $fpath
  fish  ~/.config/fish/completions/qinglong.fish"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shell", type=str.lower, choices=("bash", "zsh", "fish"), help="the shell that will read it")
    parser.epilog = _WHERE


def run(context: Context) -> int:
    import shtab

    whole = _whole_command_line()
    paths = {"FILE": shtab.FILE, "SOURCE": shtab.FILE, "DIR": shtab.DIRECTORY}
    for parser in whole.family():
        for argument in parser.arguments:
            if argument.metavar in paths:
                argument.complete = paths[argument.metavar]  # type: ignore[attr-defined]
    print(shtab.complete(whole, context.args.shell))
    return 0


def _whole_command_line() -> Parser:
    """One parser for all commands and settings. A real call builds only the parser of its own command."""
    whole = Parser(prog="qinglong")
    whole.add_argument("--version", action="store_true", help="print the version")
    commands = whole.add_subparsers()
    names = []
    for name in manual.COMMANDS:
        try:
            module = command_module(name)
        except InputError:  # A small bundle leaves this command out.
            continue
        module.add_arguments(commands.add_parser(name, help=manual.summary(name)))
        names.append(name)
    commands.add_parser("help", help="Explain a command").add_argument("topic", choices=[*names, "settings"])
    for parser in whole.family():
        parser.add_argument("--json", action="store_true", help="print JSON")
        own_flags = {flag for argument in parser.arguments for flag in argument.option_strings}
        for setting in (setting for setting in SETTINGS.values() if setting.flag not in own_flags):
            if setting.metavar:
                action = "append" if setting.repeatable else "store"
                parser.add_argument(setting.flag, action=action, metavar=setting.metavar, help=setting.summary)
            else:
                parser.add_argument(setting.flag, action="store_true", help=setting.summary)
    return whole
