"""What can be told about a command from its text alone."""

import os
import re

_INTERPRETER = r"(?:[bd]?a)?sh|zsh|\.|source|(?:python|perl|php|lua|ruby)[0-9.]*|node(?:js)?|tsx|ts-node|bun|deno"
_WRAPPERS = ("exec", "env", "nice", "nohup", "sudo", "time", "if", "then", "else", "do")


def named_scripts(command: str | list[str]) -> list[str]:
    """The programs that it names by path, and the scripts that it hands to an interpreter. It may miss some."""
    if isinstance(command, list):
        simple_commands = [command]
    else:
        simple_commands = [part.split() for part in re.split(r"[;&|()`\n]+", re.sub("['\"]", "", command))]
    return [script for words in simple_commands for script in _scripts_of(words)]


def _scripts_of(words: list[str]) -> list[str]:
    rest = iter(words)
    program = next((word for word in rest if word not in _WRAPPERS and "=" not in word), "")
    scripts = [program] if "/" in program else []
    if re.fullmatch(_INTERPRETER, os.path.basename(program)):
        for word in rest:
            # After these options comes code or a module's name, and no file.
            if word in ("-c", "-e", "-m", "-"):
                break
            if not word.startswith("-"):
                scripts.append(word)
                break
    # What holds a variable or a redirection is not known until the shell reads it.
    return [script for script in scripts if not re.search("[$<>]", script)]
