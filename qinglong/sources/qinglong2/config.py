"""Read QingLong 2's config.sh, a bash script, for its literal assignments alone."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from qinglong.sources.plan import EntryKind, Plan
from qinglong.sources.shell import literal, tokens

_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)(?:(\+?=)(.*))?", re.DOTALL)
_OPENERS = ("if", "case", "for", "while", "until", "select", "{")
_CLOSERS = ("fi", "esac", "done", "}")
_LEAD_INS = ("then", "else", "elif", "do", "!", "function")


class PanelConfig(NamedTuple):
    values: dict[str, str]
    exported: set[str]


def read_config(text: str, plan: Plan) -> PanelConfig:
    config = PanelConfig(values={}, exported=set())
    reported = 0
    for line, words, plain in _statements(text):
        export = words[0] == "export"
        assignments = [_ASSIGNMENT.fullmatch(word) for word in (words[1:] if export else words)]
        if plain and words[0] == "unset":
            config.values.update(dict.fromkeys(words[1:], ""))
            continue
        if plain and all(found and (export or found[2]) for found in assignments):
            unknown = [found[1] for found in assignments if found and not _assign(config, export, *found.groups())]
            reason = unknown and f"{', '.join(unknown)} is computed. Set it with 'qinglong secret set' if it is needed."
        else:
            # The rest of the line may hold a credential.
            start = re.match(r"(export )?[\w.-]{0,24}", " ".join(words[:2]))
            reason = f"not a plain assignment, so it was not run ({start and start[0]}…)."
        if reason and line != reported:
            # An unclosed quote or heredoc takes the rest of the file with it.
            last = line + "".join(words).rstrip().count("\n")
            plan.leave(EntryKind.OTHER, f"config.sh line {line}" + (f" to {last}" if last > line else ""), reason)
            reported = line
    return config


def _assign(config: PanelConfig, export: bool, name: str, sign: str | None, word: str | None) -> bool:
    if export:
        config.exported.add(name)
    if not sign:
        return True
    value = literal(word or "", patterns=False)
    if value is None or (sign == "+=" and name not in config.values):
        # An earlier value is no longer the one that the scripts saw.
        config.values.pop(name, None)
        return False
    config.values[name] = config.values[name] + value if sign == "+=" else value
    return True


def _statements(text: str) -> Iterator[tuple[int, list[str], bool]]:
    """Each statement's line and words, and whether it is words alone, outside any condition, function or subshell."""
    words: list[str] = []
    first = depth = brackets = 0
    plain = at_command = True
    for kind, token, line in tokens(text + "\n"):
        if token in ("\n", ";") and not brackets and not (words and words[-1] in ("&&", "||", "|")):
            if words:
                yield first, words, plain
            words, plain, at_command = [], True, True
            continue
        first = first if words else line
        words.append(token)
        opens = token in _OPENERS and (at_command or (token == "{" and words[0] == "function"))
        plain = plain and kind == "word" and not depth and not opens
        if opens:
            depth += 1
        elif at_command and token in _CLOSERS and depth:
            depth -= 1
        if token == "(":
            brackets += 1
        elif token == ")" and brackets:
            brackets -= 1
        at_command = kind == "operator" or (at_command and token in (*_OPENERS, *_LEAD_INS))
    if words:
        yield first, words, False
