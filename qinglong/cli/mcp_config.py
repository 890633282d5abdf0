"""mcp config: a token in a private file, and an entry for a host's settings that needs nothing from our shell."""

import hashlib
import json
import os
import shlex
import sys
from contextlib import suppress

import qinglong
from qinglong.cli.context import Context
from qinglong.cli.mcp_hosts import ANY_HOST, HOSTS
from qinglong.cli.output.terminal import note
from qinglong.keys.ring import write_private
from qinglong.mcp.reader import TOKEN_FILE, read_token_file
from qinglong.model.errors import InputError
from qinglong.model.shapes import Json
from qinglong.model.text import DEFAULT_PROJECT, command
from qinglong.operations.reads import access as access_reads
from qinglong.operations.writes import access

# These give their words to a shell on the far side, which splits them again.
_REMOTE_SHELLS = ("ssh", "dbclient", "adb")


def print_config(context: Context) -> int:
    args, project = context.args, context.project()
    via = None if args.via is None else _via_words(args.via)
    role = "viewer" if args.logs else "observer"
    context.installation.require_shared_key()
    context.installation.folder.create(database=False)
    stem = os.path.join(context.installation.folder.path, f"mcp-{project}-{role}")
    with context.installation.folder.locked():
        name = _provide_token(context, role, f"{stem}.token")
        variables = {TOKEN_FILE: f"{stem}.token", **_store_variables(context, f"{stem}.toml")}
    argv, paths = _own_command()
    argv += ["mcp", "--tool-names", args.tool_names or "portable"]
    host = HOSTS[args.host] if args.host else ANY_HOST
    entry_name = "qinglong" if project == DEFAULT_PROJECT else f"qinglong-{project}"
    print(host.settings_text(entry_name, _entry(via, argv, variables | paths)))
    sight = "runs, tasks and logs" if args.logs else "runs and tasks, but no output (--logs adds that)"
    revoke = command(f"token revoke {name}", project)
    note(f"With this in {host.file}, an agent can read {sight}. To end that: {revoke}")
    if not args.host:
        note("VS Code, Codex and Zed need another form. --host NAME prints each host's, and names its file.")
    return 0


def _via_words(via: str) -> list[str]:
    try:
        parts = shlex.split(via)
    except ValueError as error:
        raise InputError(f"--via is not a command line: {str(error).lower()}.") from None
    if not parts:
        raise InputError('--via needs a command, like "ssh router" or "docker exec -i NAME".')
    return parts


def _provide_token(context: Context, role: str, path: str) -> str:
    """Keep the file's token if it still stands, and else replace it. Returns its name."""
    with suppress(FileNotFoundError):
        held = context.perform(access_reads.FIND_TOKEN, token=read_token_file(path))
        if held and held["role"] == role and held["expiresAtMs"] is None:
            os.chmod(path, 0o600)
            return str(held["name"])
    # A Cluster's machines each have a file, and must not revoke one another's tokens.
    place = hashlib.sha256(os.fsencode(f"{context.settings.node_name} {path}")).hexdigest()[:6]
    name = f"mcp-config-{role}" + (f"-{place}" if context.settings.database else "")
    created = context.perform(access.CREATE_TOKEN, role=role, name=name, replace=True)
    write_private(path, f"{created['token']}\n".encode())
    return name


def _store_variables(context: Context, private_settings: str) -> dict[str, str]:
    """Everything that finds the store. No settings file that the host's process could see may change it."""
    settings = context.settings
    variables = {"QINGLONG_DATA": settings.data, "QINGLONG_PROJECT": settings.project, "QINGLONG_SETTINGS": os.devnull}
    if settings.keys != context.installation.folder.keys:
        variables["QINGLONG_KEYS"] = settings.keys
    if settings.database is None:
        return variables
    from urllib.parse import quote

    from qinglong.store.postgres.connection import parse_url

    url, libpq = settings.database, _libpq_variables()
    if (password := libpq.pop("PGPASSWORD", "")) and "password" not in parse_url(url):
        url += f"{'&' if '?' in url else '?'}password={quote(password, safe='')}"
    if not any("password" in name or "secret" in name for name in parse_url(url)):
        return variables | libpq | {"QINGLONG_DATABASE": url}
    write_private(private_settings, f"database = {json.dumps(url, ensure_ascii=False)}\n".encode())
    return variables | libpq | {"QINGLONG_SETTINGS": private_settings}


def _libpq_variables() -> dict[str, str]:
    """Only those that libpq itself reads: other programs keep their passwords in variables that start with PG."""
    from psycopg.pq import Conninfo

    names = {option.envvar.decode() for option in Conninfo.get_defaults() if option.envvar} | {"PGSERVICEFILE"}
    return {
        name: os.path.abspath(value)
        if name.endswith(("FILE", "CERT", "KEY", "CRL")) and os.path.isfile(value)
        else value
        for name in sorted(names)
        if (value := os.environ.get(name))
    }


def _own_command() -> tuple[list[str], dict[str, str]]:
    """How to start this same installation from any folder, and the search path that it needs."""
    paths = [os.path.abspath(entry) for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry]
    script = os.path.abspath(sys.argv[0])
    if os.path.basename(script) == "qinglong" and os.path.isfile(script) and os.access(script, os.X_OK):
        command = [script]
    else:
        # -P keeps the host's folder, which may hold anyone's code, off the search path.
        command = [sys.executable, "-P", "-m", "qinglong"]
        root = os.path.dirname(os.path.dirname(os.path.abspath(qinglong.__file__)))
        paths += [] if root in paths or root.endswith(("site-packages", "dist-packages")) else [root]
    return command, {"PYTHONPATH": os.pathsep.join(paths)} if paths else {}


def _entry(via: list[str] | None, command: list[str], variables: dict[str, str]) -> Json:
    if via is None:
        return {"command": command[0], "args": command[1:], "env": variables}
    # The host's variables would stop at ssh or docker, so they travel as words.
    inner = ["env", *(f"{name}={value}" for name, value in variables.items()), *command]
    if any(os.path.basename(word) in _REMOTE_SHELLS for word in via):
        inner = list(map(shlex.quote, inner))
    return {"command": via[0], "args": [*via[1:], *inner]}
