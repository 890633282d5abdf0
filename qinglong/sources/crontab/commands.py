"""What can be told from a job's shell command without running it: its program, and the variables that it reads."""

import os
import re
from collections.abc import Iterator
from itertools import pairwise

from qinglong.sources.plan import slug
from qinglong.sources.shell import literal, tokens

# These start the program that does the work.
_WRAPPER = re.compile(
    r"(ba|da|a|z)?sh|python[0-9.]*|node|php[0-9.]*|perl|ruby|env|exec|sudo|(io)?nice|nohup|time(out)?|flock|chronic"
)
# A command follows each of these words.
_LEAD_INS = ("then", "else", "do", "{", "!")
# What starts with one of these words does none of the job's work.
_PREPARATIONS = (
    "cd", "test", "[", "[[", "command", "source", ".", "export", "eval", "umask", "ulimit", "sleep", "set", "exit",
    "true", "if", "elif", "for", "while", "until", "case", "fi", "done", "esac", "}",
)  # fmt: skip
_SEPARATORS = ("&&", "||", ";", "|", "&", "(", ")", "\n")
# Every job gets these, from us or from its shell.
_ALWAYS_SET = re.compile(
    r"PATH|HOME|USER|LOGNAME|SHELL|LANG|TZ|PYTHONUNBUFFERED|QINGLONG_\w+"
    r"|_|(OLD)?PWD|PPID|IFS|LINENO|OPT(ARG|IND)|S?RANDOM|E?UID|HOSTNAME|SECONDS|PIPESTATUS|REPLY|OSTYPE|BASH\w*|EPOCH\w+"
)


def is_shell_word_or_wrapper(word: str) -> bool:
    return word in _PREPARATIONS or bool(_WRAPPER.fullmatch(word))


def _simple_commands(command: str) -> Iterator[list[str]]:
    """The words of each, without redirections."""
    words: list[str] = []
    is_redirection_target = False
    for kind, token, _ in tokens(command + "\n"):
        if token in _SEPARATORS:
            yield words
            words = []
        elif kind == "word" and not is_redirection_target and (words or token not in _LEAD_INS):
            words.append(token)
        is_redirection_target = kind == "operator" and token not in _SEPARATORS
    yield words


def program_name(command: str) -> str:
    """As it can stand in a task id. Empty if none is found."""
    for words in _simple_commands(command):
        if words and words[0] not in _PREPARATIONS and (name := _program_among(words)):
            return name
    return ""


def _program_among(words: list[str]) -> str:
    has_sudo = any(os.path.basename(word) == "sudo" for word in words)
    for previous, word in pairwise(["", *words]):
        if previous == "-c" and word[0] in "'\"":
            return program_name(word[1:-1])
        program = os.path.basename(word.strip("'\""))
        is_option = word[0] == "-" or (previous == "-u" and has_sudo)
        is_wrappers_value = program.endswith(".lock") or re.fullmatch("[0-9.]+[smhd]?", word)
        if is_option or is_wrappers_value or "=" in word or _WRAPPER.fullmatch(program):
            continue
        if name := slug(os.path.splitext(program)[0]):
            return name
    return ""


def variables_read(command: str) -> list[str]:
    """Those that the command expands with no default of its own, and that neither it nor every job sets."""
    texts = [command]
    for words in _simple_commands(command):
        # A shell that the command starts expands what the outer one leaves in quotes.
        if any(re.fullmatch(r"(ba|da|a|z)?sh", os.path.basename(word)) for word in words):
            texts += [literal(word) or "" for before, word in pairwise(words) if before == "-c"]
    expanded = " ".join(map(_expanded_parts, texts))
    read = re.findall(r"\$(?:([A-Za-z_]\w*)|\{([A-Za-z_]\w*+)(?!:?[-=+]))", expanded)
    assigned = set(re.findall(r"\b(\w++)(?=:?=)", command))
    for names in re.findall(r"\b(?:for|read)\b([\w -]*)", command):
        assigned.update(names.partition(" in ")[0].split())
    names = dict.fromkeys(bare or braced for bare, braced in read)
    return [name for name in names if name not in assigned and not _ALWAYS_SET.fullmatch(name)]


def _expanded_parts(command: str) -> str:
    """Without comments, escaped characters and what is in single quotes."""

    def keep_double_quoted(match: re.Match[str]) -> str:
        return re.sub(r"\\.", " ", match[0]) if match[0].startswith('"') else " "

    return re.sub(r"""\\.|'[^']*+'?|"(?:[^"\\]|\\.)*+"?|(?<!\S)#.*""", keep_double_quoted, command)
