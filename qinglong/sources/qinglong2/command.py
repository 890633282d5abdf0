"""Turn a QingLong 2 `task ...` command into the program that it ran, and where."""

import os
import re
import shlex
from collections.abc import Collection
from typing import NamedTuple

from qinglong.model.errors import InputError
from qinglong.model.task import PROJECT_FOLDER
from qinglong.model.variables import check_name, parse_pick
from qinglong.sources.shell import literal, tokens

INTERPRETERS = {".py": "python3", ".pyc": "python3", ".js": "node", ".mjs": "node", ".ts": "ts-node", ".sh": "bash"}

_JOINERS = ("&&", "||", ";", "|", "&", "\n")
_OLD_SCRIPTS = re.compile(r"^/ql/(data/)?scripts(?=/|$)")


class PanelCommand(NamedTuple):
    line: str  # for bash
    argv: list[str] | None  # the same, when it needs no shell
    folder: str
    words: list[str]  # as written after `task`, which is what hooks are given
    script: str = ""  # relative to scripts/, unless it lies elsewhere
    time_limit: str | None = None
    mode: str = ""  # conc or desi
    variable: str = ""
    pick: str = ""
    may_wait: bool = False


class ScriptTree(NamedTuple):
    """Where the scripts will be, and the scripts and folders that the source has."""

    root: str
    names: Collection[str]
    #: The root is the project's script folder, which each host may keep somewhere else.
    is_in_project: bool = False
    is_sandboxed: bool = False

    def place(self, path: str) -> str:
        return os.path.normpath(os.path.join(self.root, _OLD_SCRIPTS.sub(".", path)))

    def name(self, place: str) -> str:
        return (place + "/").removeprefix(self.root + "/").removesuffix("/")

    def holds(self, place: str) -> bool:
        return (place + "/").startswith(self.root + "/")

    def seen_from(self, folder: str, place: str) -> str:
        """How a command that runs in `folder` names `place`."""
        if not (self.is_in_project and self.holds(place)):
            return place
        path = os.path.relpath(place, folder)
        return path if path.startswith("../") or path in (".", "..") else f"./{path}"

    def workdir(self, folder: str) -> str:
        return os.path.join(PROJECT_FOLDER, self.name(folder)).rstrip("/") if self.is_in_project else folder


def translate(text: str, work_dir: str, tree: ScriptTree) -> PanelCommand:
    text = text.strip().replace("\r\n", "\n")
    parts = _parts(text if re.match(r"(task|ql)(\s|$)", text) else f"task {text}")
    if upkeep := next((words for words, _ in parts if words[:1] == ["ql"]), None):
        shown = " ".join(word if re.fullmatch(r"\w{1,12}", word) else "…" for word in upkeep[:3])
        raise InputError(f"'{shown}' is the old panel's own upkeep.")
    if len(parts) == 1 and not parts[0][1]:
        return _task(parts[0][0][1:], work_dir, tree)
    if any("cd" in words[:2] for words, _ in parts):
        # After a cd, a relative path would lead somewhere else.
        tree = tree._replace(is_in_project=False)
    line, calls = "", []
    for words, tail in parts:
        if words[:1] == ["task"]:
            calls.append(call := _task(words[1:], work_dir, tree))
            if len(parts) > 1 and (call.mode or call.time_limit):
                raise InputError("it chains commands that use conc, desi or -m. Write each as a step of one task.")
            folder = shlex.quote(tree.seen_from(tree.root, call.folder))
            words = [call.line if call.folder == tree.root else f"(cd {folder} && {call.line})"]
        line += " ".join([*(_moved(word, tree.root, tree) for word in words), *tail, ""])
    return calls[0]._replace(line=line.strip(), argv=None, folder=tree.root)


def _parts(text: str) -> list[tuple[list[str], list[str]]]:
    """Each simple command's words, and the redirections and operator after them."""
    parts: list[tuple[list[str], list[str]]] = []
    previous = ";"
    for kind, token, _ in tokens(text):
        if kind not in ("word", "operator") or token in ("(", ")"):
            raise InputError("its command has brackets, a heredoc or an unclosed quote. Put it in a script.")
        if previous in _JOINERS:
            parts.append(([], []))
        words, tail = parts[-1]
        (tail if kind == "operator" or previous.rstrip("&").endswith(("<", ">")) else words).append(token)
        previous = token
    if parts[-1][1][-1:] == [";"]:
        parts[-1][1].pop()
    return parts


def _task(words: list[str], work_dir: str, tree: ScriptTree) -> PanelCommand:
    time_limit = None
    while words and (option := re.fullmatch("-l|-m(.*)", words[0])):
        words = words[1:]
        if option[0] == "-m" and words:
            time_limit, words = literal(words[0]) or words[0], words[1:]
        time_limit = option[1] or time_limit
    if not words:
        raise InputError("its command is empty.")
    script = literal(words[0]) or ""
    interpreter = INTERPRETERS.get(os.path.splitext(script)[1])
    if not interpreter:
        folder = tree.place(work_dir)
        return _program([_moved(word, folder, tree) for word in words], folder, words, time_limit)
    path = tree.place(script)
    folder = tree.place(work_dir) if work_dir else os.path.dirname(path)
    if tree.is_sandboxed and not tree.holds(folder):
        # A sandboxed job may write in its working folder, and a panel must not choose one on this machine.
        folder = tree.root
    # The panel looked for the script in the working folder, whatever folder the command named.
    if tree.name(beside := os.path.join(folder, os.path.basename(path))) in tree.names:
        path = beside
    own, passed = words[1:], []
    if "--" in own:
        own, passed = own[: own.index("--")], own[own.index("--") + 1 :]
    mode = own[0] if own and own[0] in ("now", "conc", "desi") else ""
    file_name = os.path.basename(path)
    shown = file_name if path == beside and not file_name.startswith("-") else tree.seen_from(folder, path)
    arguments = [_moved(word, folder, tree) for word in (passed if mode else own + passed)]
    command = _program([interpreter, shlex.quote(shown), *arguments], folder, words, time_limit)
    command = command._replace(script=tree.name(path), may_wait=len(words) == 1)
    return _select(command, mode, [literal(word) or word for word in own[1:]]) if mode in ("conc", "desi") else command


def _select(command: PanelCommand, mode: str, words: list[str]) -> PanelCommand:
    if not words:
        raise InputError(f"{mode} names no variable.")
    check_name(words[0])
    if pick := re.sub("[~_]", "-", " ".join(words[1:])):
        parse_pick(pick)
    return command._replace(mode=mode, variable=words[0], pick=pick)


def _program(run: list[str], folder: str, words: list[str], time_limit: str | None) -> PanelCommand:
    argv = [value for word in run if (value := literal(word)) is not None]
    needs_shell = len(argv) < len(run) or "=" in run[0] or run[0] in (".", "source", "cd", "export", "exit", "eval")
    return PanelCommand(
        line=" ".join(run), argv=None if needs_shell else argv, folder=folder, words=words, time_limit=time_limit
    )


def _moved(word: str, folder: str, tree: ScriptTree) -> str:
    """With the new place of the panel's script folder, for a command that runs in `folder`."""
    return _OLD_SCRIPTS.sub(lambda _: shlex.quote(tree.seen_from(folder, tree.root)), word)
