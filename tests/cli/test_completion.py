"""The generated scripts, in the real shells."""

import os
import subprocess

import pytest

from tests.support.site import Site

# Each prints the candidates for the line in $LINE, one a line.
BASH = """
source ./_qinglong
read -ra COMP_WORDS <<< "$LINE"
COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
read -ra spec <<< "$(complete -p qinglong)"
"${spec[-2]}"
printf '%s\\n' "${COMPREPLY[@]}"
"""
FISH = "source ./_qinglong; complete --do-complete $LINE | string replace -r '\\t.*' ''"
# zsh completes only in its line editor, so Tab is pressed on a terminal, and a widget then saves the last word.
ZSH = """
zmodload zsh/zpty
zpty shell zsh -f -i
zpty -w shell 'fpath=($PWD $fpath); autoload compinit; compinit -u; bindkey -e'
zpty -w shell 'save() { print -r -- ${${(z)BUFFER}[-1]} > completed; exit }; zle -N save; bindkey "^B" save'
zpty -w shell 'print READY$((1+1))'
zpty -r shell seen '*READY2*'
zpty -w -n shell "$LINE"$'\\t\\C-b'
while zpty -r shell seen; do :; done
cat completed; rm completed
"""
SHELLS = {"bash": ["bash", "-c", BASH], "fish": ["fish", "--no-config", "-c", FISH], "zsh": ["zsh", "-f", "-c", ZSH]}
COMPLETIONS = {
    "qinglong appl": "apply",
    "qinglong token rev": "revoke",
    "qinglong token create --exp": "--expires",
    "qinglong token create --role vie": "viewer",
    "qinglong runs --status fai": "failed",
    "qinglong serve --pass-": "--pass-env",
    "qinglong --project lab runs --stat": "--status",
    "qinglong apply night": "nightly.toml",
    "qinglong help sett": "settings",
}


@pytest.mark.parametrize("shell", SHELLS)
def test_a_real_shell_completes_commands_flags_choices_and_files(tmp_path, shell):
    site = Site(tmp_path)
    site.write("_qinglong", site.cli("completion", shell).stdout)
    site.write("nightly.toml", "")

    def complete(line):
        env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "TERM": "xterm", "LINE": line}
        done = subprocess.run(SHELLS[shell], cwd=tmp_path, env=env, capture_output=True, text=True, timeout=60)
        assert done.stderr == ""
        return done.stdout.strip()

    assert {line: complete(line) for line in COMPLETIONS} == COMPLETIONS
    assert not site.data.exists()
