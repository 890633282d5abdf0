"""Reading a command line. Settings are taken out first, so that they may stand anywhere in it."""

import argparse
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any, NoReturn

from qinglong.model.errors import InputError, suggestion
from qinglong.settings import READERS, SWITCHES, flag_of

_FLAGS = {flag_of(name): name for name in (*READERS, "json")}


def take_settings(argv: Sequence[str]) -> tuple[dict[str, Any], list[str]]:
    """The settings that were given as flags, and the other words."""
    flags: dict[str, Any] = {}
    words: list[str] = []
    remaining = iter(argv)
    for word in remaining:
        flag, equals, value = word.partition("=")
        if (name := _FLAGS.get(flag)) is None:
            words += [word, *remaining] if word == "--" else [word]
        elif name in SWITCHES or word == "--json":
            flags[name] = value if equals else True
        elif name == "json":
            raise InputError("--json takes no value.")
        else:
            if not equals and (value := next(remaining, "--")).startswith("--"):
                raise InputError(f"{flag} needs a value. See 'qinglong help settings'.")
            flags[name] = [*flags.get(name, ()), value] if name == "label" else value
    return flags, words


def unknown_flag(word: str, own_flags: Iterable[str], advice: str) -> InputError:
    flag = word.partition("=")[0]
    return InputError(f"There is no flag {flag!r}.{suggestion(flag, [*own_flags, *_FLAGS])} {advice}")


def whole_number(least: int, most: int) -> Callable[[str], int]:
    def read(text: str) -> int:
        if not (text.strip().isdecimal() and len(text) < 20 and least <= int(text) <= most):
            raise argparse.ArgumentTypeError(f"must be a whole number from {least:,} to {most:,}")
        return int(text)

    return read


def add_limit(parser: argparse.ArgumentParser, default: int | None) -> None:
    how_many = f"how many (default: {default or 'all'})"
    parser.add_argument("--limit", type=whole_number(1, 100_000), default=default, metavar="N", help=how_many)


class _Formatter(argparse.RawDescriptionHelpFormatter):
    def __init__(self, prog: str) -> None:
        # Left to find the width, argparse imports shutil and with it three compression libraries.
        super().__init__(prog, max_help_position=28, width=80)

    def _set_color(self, *args: Any, **kwargs: Any) -> None:
        """Python 3.14 loads its colours, and with them dataclasses and inspect, even if it prints no help."""

    def __getattr__(self, name: str) -> Any:
        if name in ("_theme", "_decolor"):
            super()._set_color(False)  # type: ignore[misc]
        return object.__getattribute__(self, name)


class Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(**{"formatter_class": _Formatter, "allow_abbrev": False, **options})
        self._sub_commands: dict[str, Parser] = {}

    def _own_flags(self) -> dict[str, argparse.Action]:
        """With those of its sub-commands."""
        flags = dict(self._option_string_actions)
        for parser in self._sub_commands.values():
            flags |= parser._own_flags()
        return flags

    def first_operand(self, words: Sequence[str]) -> int:
        """The place of the first word that is neither a flag nor the value of one."""
        flags, index = self._own_flags(), 0
        while index < len(words) and words[index].startswith("-") and words[index] != "--":
            index += 2 if words[index] in flags and flags[words[index]].nargs != 0 else 1
        return index

    def unknown_flags(self, words: Sequence[str]) -> list[str]:
        flags = self._own_flags()
        return [word for word in words if word.startswith("--") and word.partition("=")[0] not in flags]

    def refuse_unknown_flags(self, words: Sequence[str]) -> None:
        for word in self.unknown_flags(words):
            raise unknown_flag(word, self._own_flags(), self._advice())

    def add_subparsers(self, **options: Any) -> Any:
        # Without `prog`, argparse formats a usage line to find it.
        action = super().add_subparsers(prog=self.prog, **options)
        self._sub_commands = action.choices
        return action

    def parse(self, words: Sequence[str]) -> argparse.Namespace:
        if self._sub_commands and 0 < (place := self.first_operand(words)) < len(words):
            self.refuse_unknown_flags(words[:place])
            words = [words[place], *words[:place], *words[place + 1 :]]
        args, extra = self.parse_known_args(words)
        if extra:
            # A flag between two operands needs the slower way, which parsers with sub-commands refuse.
            with suppress(TypeError):
                args, extra = self.parse_known_intermixed_args(words)
        for word in extra:
            if word.startswith("-"):
                raise unknown_flag(word, self._own_flags(), self._advice())
        if extra:
            self.error(f"{extra[0]!r} is one word too many. Put quotes around a value that holds spaces")
        return args

    def _advice(self) -> str:
        return f"See '{self.prog} --help'."

    def _check_value(self, action: argparse.Action, value: Any) -> None:
        if action.choices is not None and value not in action.choices:
            choices = [str(choice) for choice in action.choices]
            flag = "".join(f"{name}: " for name in action.option_strings[-1:])
            raise InputError(f"{flag}{value!r} is not one of {', '.join(choices)}.{suggestion(str(value), choices)}")

    def error(self, message: str) -> NoReturn:
        message = message.replace("the following arguments are required:", "this command needs").rstrip(".")
        raise InputError(f"{message[0].upper()}{message[1:]}. {self._advice()}")

    def format_help(self) -> str:
        from qinglong.cli import manual

        summary, examples = manual.about(self.prog.split()[1])
        self.description = self.description or summary
        self.epilog = "\n\n".join(filter(None, (self.epilog, examples)))
        return super().format_help()
