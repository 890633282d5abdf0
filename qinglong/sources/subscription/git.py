"""Fetch with the system's git. It never checks anything out, so no hook, filter or submodule can run."""

import os
import re
import resource
import subprocess
from collections.abc import Iterator
from typing import NamedTuple

from qinglong.model.errors import QinglongError
from qinglong.model.limits import MIB
from qinglong.model.subscription import MOST_BYTES, SubscriptionSettings, shown_url
from qinglong.model.text import one_line
from qinglong.sources.subscription.failures import CommitGoneError, FetchError, TooLargeError, require_git
from qinglong.sources.subscription.unpacking import CHUNK_BYTES, Unpacker, check_limits

_SETTINGS = {
    "core.hooksPath": os.devnull,
    "core.fsmonitor": "false",
    "fetch.recurseSubmodules": "false",
    "gc.auto": "0",
    "maintenance.auto": "false",
    # All that is fetched then lands in one file, whose size can be limited.
    "fetch.unpackLimit": "1",
    # Give up on a server that has stalled.
    "http.lowSpeedLimit": "100",
    "http.lowSpeedTime": "60",
    # Git would otherwise map a whole pack, and keep 96 MiB of objects for each core.
    "core.packedGitWindowSize": "4m",
    "core.packedGitLimit": "8m",
    "core.deltaBaseCacheLimit": "8m",
    "core.bigFileThreshold": "4m",
    "pack.threads": "1",
}
# printf is built into the shell, so the values appear on no command line.
_HELPER = """!f() { printf 'username=%s\\npassword=%s\\n' "$QINGLONG_GIT_USER" "$QINGLONG_GIT_PASSWORD"; }; f"""
_SSH = "ssh -o BatchMode=yes -o ConnectTimeout=30 -o ServerAliveInterval=20"
_WHOLE_HISTORY = 2**31 - 1
_MOST_PACKS = 8
_LINK, _SUBMODULE, _EXECUTABLE = b"120000", b"160000", b"100755"
# Variables through which git could find the credentials of the service's user.
_OWNERS = "GIT_(CONFIG|ASKPASS|SSH)|SSH_|XDG_CONFIG_HOME|NETRC"
_REFUSED = "(?i)authentication failed|could not read username|permission denied|error: 40[13]"


class _Entry(NamedTuple):
    mode: bytes
    object: bytes
    size: int
    path: str


class Repository:
    """`scratch` is ours alone, and is emptied after each use. `keep` is a folder of ours that lasts."""

    def __init__(self, settings: SubscriptionSettings, credential: str, scratch: str, keep: str) -> None:
        require_git()
        self._settings, self._url = settings, settings.url
        self._folder, self._cache = os.path.join(scratch, "git"), os.path.join(keep, "git")
        self._config = dict(_SETTINGS)
        self._hidden = [credential] if credential else []
        self._variables = os.environ | {
            "GIT_TERMINAL_PROMPT": "0",
            "LC_ALL": "C",
            "GIT_ALLOW_PROTOCOL": "http:https:ssh",
        }
        if settings.by_owner:
            self._variables["GIT_ALLOW_PROTOCOL"] += ":git:file"
        else:
            self._variables = {name: value for name, value in self._variables.items() if not re.match(_OWNERS, name)}
            self._variables |= {"HOME": scratch, "GIT_CONFIG_NOSYSTEM": "1"}
        if settings.proxy:
            self._config["http.proxy"] = settings.proxy
        if origin := re.match("https?://[^/]+", self._url):
            self._use_login(origin[0], credential)
        elif credential:
            self._use_key(credential, keep)

    def _use_login(self, origin: str, credential: str) -> None:
        if not credential:
            return
        user, colon, password = credential.partition(":")
        user, password = (user, password) if colon else ("oauth2", credential)
        self._hidden += filter(None, [password])
        # The empty helper drops those of the user, which might store the password. A redirect gets none.
        self._config |= {"credential.helper": "", f"credential.{origin}.helper": _HELPER}
        self._variables |= {"QINGLONG_GIT_USER": user, "QINGLONG_GIT_PASSWORD": password}

    def _use_key(self, key: str, keep: str) -> None:
        # In memory, so that no crash leaves it on the disk.
        descriptor = os.memfd_create("key")
        os.fchmod(descriptor, 0o600)
        os.write(descriptor, key.replace("\r\n", "\n").encode() + b"\n")
        self._variables |= {
            "QINGLONG_KNOWN_HOSTS": f'"{keep}/known_hosts"',
            "GIT_SSH_COMMAND": f"{_SSH} -F /dev/null -o IdentitiesOnly=yes -i /proc/{os.getpid()}/fd/{descriptor} "
            '-o StrictHostKeyChecking=accept-new -o "UserKnownHostsFile=$QINGLONG_KNOWN_HOSTS"',
        }

    def _command(self, *words: str) -> list[str]:
        config = [word for key, value in self._config.items() for word in ("-c", f"{key}={value}")]
        return ["git", f"--git-dir={self._folder}", *config, *words]

    def _run(self, *words: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            self._command(*words),
            env=self._variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (MOST_BYTES, MOST_BYTES)),
        )

    def _checked(self, done: subprocess.CompletedProcess[str]) -> str:
        if done.returncode == 0:
            return done.stdout
        said = done.stderr.replace(self._url, shown_url(self._url))
        for value in self._hidden:
            said = said.replace(value, "***")
        if self._has_hit_the_limit():
            raise TooLargeError(f"{MOST_BYTES // MIB} MiB")
        if "No space left on device" in said:
            raise QinglongError("The disk is full. Free some space, and sync again.", "sync_failed")
        advice = ""
        if re.search(_REFUSED, said):
            name = self._settings.credential
            advice = f" Check the secret {name}." if name else " If it is private, name a secret with --credential."
        raise FetchError(f"Cannot fetch {one_line(shown_url(self._url), 100)}.{advice} git says: {one_line(said, 240)}")

    def _packs(self) -> list[os.DirEntry[str]]:
        folder = os.path.join(self._folder, "objects", "pack")
        return list(os.scandir(folder)) if os.path.isdir(folder) else []

    def _has_hit_the_limit(self) -> bool:
        return any(pack.stat().st_size >= MOST_BYTES for pack in self._packs())

    def _ref(self) -> str:
        return self._settings.branch or "HEAD"

    def latest(self) -> str:
        """Writes nothing."""
        ref = self._ref()
        listed = self._checked(self._run("ls-remote", "--", self._url, ref, ref + "^{}"))
        commits = {name: commit for commit, _, name in (line.partition("\t") for line in listed.splitlines())}
        for name in (ref, f"refs/heads/{ref}", f"refs/tags/{ref}^{{}}", f"refs/tags/{ref}"):
            if name in commits:
                return commits[name]
        lacks = f"no branch or tag {ref}" if self._settings.branch else "no default branch"
        raise FetchError(f"{shown_url(self._url)} has {lacks}. Name one with --branch.")

    def fetch(self, commit: str | None, unpacker: Unpacker, tree: str) -> str:
        """Writes the files of a commit, or else of the branch's latest, to `tree`. Returns its full hash."""
        # The cache is taken out while in use, so a sync that fails or is killed leaves no damaged one.
        if os.path.isdir(self._cache):
            os.rename(self._cache, self._folder)
        self._checked(self._run("init", "--quiet", "--bare", "--template="))
        commit = self._fetch_commit(commit) if commit else self._fetch_latest()
        self._unpack(commit, unpacker)
        unpacker.finish(tree)
        # What root fetches for another user's service would be of no use to that.
        is_ours = os.stat(os.path.dirname(self._cache)).st_uid == os.geteuid()
        if is_ours and sum(pack.name.endswith(".pack") for pack in self._packs()) < _MOST_PACKS:
            os.rename(self._folder, self._cache)
        return commit

    def _fetch(self, what: str, depth: int) -> subprocess.CompletedProcess[str]:
        words = ("--quiet", "--no-tags", "--", self._url, f"+{what}:refs/fetched")
        done = self._run("fetch", f"--depth={depth}", *words)
        # A repository that is served as plain files.
        return self._run("fetch", *words) if "does not support shallow" in done.stderr else done

    def _resolve(self, name: str) -> str:
        return self._run("rev-parse", "--quiet", "--verify", f"{name}^{{commit}}").stdout.strip()

    def _fetch_ref(self, depth: int) -> None:
        """A branch wins over a tag of its name, as in `latest`. Git by itself would take the tag."""
        branch = self._settings.branch
        done = self._fetch(f"refs/heads/{branch}", depth) if branch else None
        if done is None or "find remote ref" in done.stderr:
            done = self._fetch(self._ref(), depth)
        self._checked(done)

    def _fetch_latest(self) -> str:
        self._fetch_ref(depth=1)
        if not (commit := self._resolve("refs/fetched")):
            raise FetchError(f"{self._ref()} is not a commit.")
        return commit

    def _fetch_commit(self, commit: str) -> str:
        if not self._resolve(commit) and self._fetch(commit, depth=1).returncode:
            # No server gives a commit by a short hash, and some give none by its full one.
            self._fetch_ref(depth=_WHOLE_HISTORY)
        if not (found := self._resolve(commit)).startswith(commit):
            raise CommitGoneError(f"{shown_url(self._url)} has no commit {commit[:12]}.")
        return found

    def _entries(self, commit: str) -> Iterator[_Entry]:
        """As git finds them: a small repository can describe millions of files."""
        command = self._command("ls-tree", "-r", "-l", "-z", commit)
        with subprocess.Popen(command, env=self._variables, stdout=subprocess.PIPE) as git:
            assert git.stdout
            unfinished = b""
            while chunk := git.stdout.read(CHUNK_BYTES):
                *lines, unfinished = (unfinished + chunk).split(b"\0")
                for facts, _, path in (line.partition(b"\t") for line in lines):
                    mode, _, name, size = facts.split()
                    yield _Entry(
                        mode=mode, object=name, size=int(size) if size.isdigit() else 0, path=os.fsdecode(path)
                    )
        if git.returncode:
            raise FetchError(f"git cannot list the files of commit {commit[:12]}.")

    def _unpack(self, commit: str, unpacker: Unpacker) -> None:
        entries, size = [], 0
        for entry in self._entries(commit):
            entries.append(entry)
            check_limits(len(entries), size := size + entry.size)
        command = self._command("cat-file", "--batch")
        with subprocess.Popen(command, env=self._variables, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as git:
            assert git.stdin and git.stdout
            for entry in entries:
                if entry.mode == _SUBMODULE:
                    unpacker.leave_out(entry.path, "it is a submodule")
                    continue
                git.stdin.write(entry.object + b"\n")
                git.stdin.flush()
                if git.stdout.readline().split()[1:] != [b"blob", b"%d" % entry.size]:
                    raise FetchError(f"git cannot read the file {entry.path[:100]!r}. Sync again.")
                if entry.mode == _LINK:
                    unpacker.read_link(entry.path, git.stdout, entry.size)
                else:
                    unpacker.add_file(entry.path, git.stdout, entry.size, entry.mode == _EXECUTABLE)
                git.stdout.read(1)
