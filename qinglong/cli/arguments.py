"""Reading a command line. Settings are taken out first, so that they may stand anywhere in it."""

import argparse
from collections.abc import Callable, Collection, Iterator, Sequence
from importlib import import_module
from keyword import iskeyword
from types import ModuleType
from typing import Any, NoReturn

from qinglong.cli import manual
from qinglong.model.errors import InputError, suggestion
from qinglong.settings import SETTINGS

_SETTING_FLAGS = {setting.flag: setting for setting in SETTINGS.values()}


def take_settings(argv: Sequence[str]) -> tuple[dict[str, Any], list[str]]:
    """The settings that were given as flags, with --json, and the other words."""
    flags: dict[str, Any] = {}
    words: list[str] = []
    remaining = iter(argv)
    for word in remaining:
        flag, equals, value = word.partition("=")
        if word == "--":
            words += [word, *remaining]
        elif flag == "--json":
            if equals:
                raise InputError("--json takes no value.")
            flags["json"] = True
        elif (setting := _SETTING_FLAGS.get(flag)) is None:
            words.append(word)
        elif not setting.metavar:
            flags[setting.name] = value if equals else True
        else:
            if not equals and (value := next(remaining, "--")).startswith("--"):
                raise InputError(f"{flag} needs a value. See 'qinglong help settings'.")
            flags[setting.name] = [*flags.get(setting.name, ()), value] if setting.repeatable else value
    return flags, words


def take_own_flags(flags: dict[str, Any], parser: "Parser") -> list[str]:
    """Move back to words those that the command has a meaning of its own for, as `secret add` has for --label."""
    words = []
    for flag in _SETTING_FLAGS.keys() & parser.family_flags().keys():
        given = flags.pop(_SETTING_FLAGS[flag].name, [])
        words += [f"{flag}={value}" for value in (given if isinstance(given, list) else [given])]
    return words


def whole_number(least: int, most: int) -> Callable[[str], int]:
    def read(text: str) -> int:
        if not (text.strip().isdecimal() and len(text) < 20 and least <= int(text) <= most):
            raise argparse.ArgumentTypeError(f"must be a whole number from {least:,} to {most:,}")
        return int(text)

    return read


def add_limit(parser: argparse.ArgumentParser, default: int | None) -> None:
    how_many = f"how many (default: {default or 'all'})"
    parser.add_argument("--limit", type=whole_number(1, 100_000), default=default, metavar="N", help=how_many)


def _formatter(prog: str) -> argparse.HelpFormatter:
    # Left to find the width, argparse imports shutil and with it three compression libraries.
    return argparse.RawDescriptionHelpFormatter(prog, max_help_position=28, width=80)


def _check_choice(value: object, choices: Collection[object], prefix: str = "") -> None:
    if value not in choices:
        names = [str(choice) for choice in choices]
        raise InputError(f"{prefix}{value!r} is not one of {', '.join(names)}.{suggestion(str(value), names)}")


class Parser(argparse.ArgumentParser):
    """Raises InputError where argparse would exit, and keeps a list of its arguments, which argparse does not show.

    Add every argument with `add_argument`: one that is added through a group is missing from that list.
    """

    def __init__(self, **options: Any) -> None:
        super().__init__(formatter_class=_formatter, allow_abbrev=False, add_help=False, **options)
        self.arguments: list[argparse.Action] = []
        self.sub_commands: dict[str, Parser] = {}
        # From Python 3.14, a parser tries out each new argument on a formatter, which loads dataclasses and inspect
        # into every server. A group does not.
        self._operand_group = self.add_argument_group("positional arguments")
        self._flag_group = self.add_argument_group("options")
        self.add_argument("-h", "--help", action="help", help="show this help message and exit")

    def add_argument(self, *names: str, **options: Any) -> argparse.Action:
        is_flag = names[0].startswith("-")
        if choices := options.get("choices"):
            convert = options.get("type", str)

            def read_choice(text: str) -> Any:
                """Runs before argparse's own check, whose message suggests nothing."""
                _check_choice(value := convert(text), choices, f"{names[-1]}: " if is_flag else "")
                return value

            options["type"] = read_choice
        action = (self._flag_group if is_flag else self._operand_group).add_argument(*names, **options)
        self.arguments.append(action)
        return action

    def add_subparsers(self, **options: Any) -> Any:
        # Without `prog`, argparse formats a usage line to find it.
        action = super().add_subparsers(prog=self.prog, **options)
        self.sub_commands = action.choices
        return action

    def family(self) -> Iterator["Parser"]:
        """This parser, and those of its sub-commands."""
        yield self
        for parser in self.sub_commands.values():
            yield from parser.family()

    def flags(self) -> dict[str, argparse.Action]:
        return {flag: action for action in self.arguments for flag in action.option_strings}

    def family_flags(self) -> dict[str, argparse.Action]:
        return {flag: action for parser in self.family() for flag, action in parser.flags().items()}

    def first_operand(self, words: Sequence[str]) -> int:
        """The place of the first word that is neither a flag nor the value of one."""
        flags, place = self.family_flags(), 0
        while place < len(words) and words[place].startswith("-") and words[place] != "--":
            takes_value = words[place] in flags and flags[words[place]].nargs != 0
            place += 2 if takes_value else 1
        return place

    def unknown_flags(self, words: Sequence[str]) -> list[str]:
        flags = self.family_flags()
        return [word for word in words if word.startswith("--") and word.partition("=")[0] not in flags]

    def refuse_unknown_flags(self, words: Sequence[str]) -> None:
        if unknown := self.unknown_flags(words):
            raise self._wrong_flag(unknown[0], self.family_flags())

    def parse(self, words: Sequence[str]) -> argparse.Namespace:
        chosen = self
        if self.sub_commands and (place := self.first_operand(words)) < len(words):
            self.refuse_unknown_flags(words[:place])
            _check_choice(words[place], self.sub_commands)
            chosen = self.sub_commands[words[place]]
            # argparse takes a sub-command's flags only after its name.
            words = [words[place], *words[:place], *words[place + 1 :]]
        args, extra = self.parse_known_args(words)
        if extra and not self.sub_commands:
            # A flag between two operands needs the slower way, which parsers with sub-commands do not have.
            args, extra = self.parse_known_intermixed_args(words)
        for word in extra:
            if word.startswith("-"):
                raise chosen._wrong_flag(word, chosen.flags())
        if extra:
            self.error(f"{extra[0]!r} is one word too many. Put quotes around a value that holds spaces")
        return args

    def _wrong_flag(self, word: str, own_flags: Collection[str]) -> InputError:
        flag = word.partition("=")[0]
        guess = flag_suggestion(flag, own_flags)
        if owners := _commands_with(flag, near=self.prog.split()[1]):
            here = self.prog.removeprefix("qinglong ")
            return InputError(f"'{here}' has no flag {flag!r}, which belongs to {owners}.{guess} {self._advice()}")
        return InputError(f"There is no flag {flag!r}.{guess} {self._advice()}")

    def _advice(self) -> str:
        return f"See '{self.prog} --help'."

    def error(self, message: str) -> NoReturn:
        message = message.replace("the following arguments are required:", "this command needs").rstrip(".")
        raise InputError(f"{message[0].upper()}{message[1:]}. {self._advice()}")

    def format_help(self) -> str:
        command = self.prog.split()[1]
        self.description = self.description or f"{manual.summary(command)}."
        self.epilog = "\n\n".join(filter(None, (self.epilog, manual.examples(command))))
        return super().format_help()


def command_module(name: str) -> ModuleType:
    return import_module(f"qinglong.cli.commands.{name}{'_' if iskeyword(name) else ''}")


def command_parser(name: str) -> Parser:
    parser = Parser(prog=f"qinglong {name}")
    command_module(name).add_arguments(parser)
    return parser


def flag_suggestion(flag: str, own_flags: Collection[str]) -> str:
    """A sentence about the flag that this one is a slip or a short form of, or nothing."""
    from difflib import get_close_matches

    # The dashes are left out, because they would make any two short flags look alike.
    name = flag.lstrip("-").lower()
    known = {each.lstrip("-"): each for each in (*own_flags, *_SETTING_FLAGS, "--json")}
    longer = [each for each in own_flags if len(name) >= 3 and each.startswith(f"--{name}")]
    close = [known[each] for each in get_close_matches(name, known, n=1, cutoff=0.75)]
    guesses = longer or close
    return f" Did you mean '{guesses[0]}'?" if guesses else ""


def _commands_with(flag: str, near: str) -> str:
    """The sub-commands of `near` that take the flag or, if none does, the other commands that do."""
    owners = _parts_with(flag, near) or [part for name in manual.COMMANDS for part in _parts_with(flag, name)]
    return " and ".join(filter(None, (", ".join(owners[:-1]), *owners[-1:])))


def _parts_with(flag: str, command: str) -> list[str]:
    try:
        family = command_parser(command).family()
    except InputError:  # A small bundle leaves this command out.
        return []
    return [repr(parser.prog.removeprefix("qinglong ")) for parser in family if flag in parser.flags()]
