"""console: a link that signs in to the web console."""

import argparse
import os

from qinglong.cli.commands.token import create_token
from qinglong.cli.context import Context
from qinglong.cli.lookup import live_servers
from qinglong.cli.output.notes import answer
from qinglong.cli.output.terminal import note
from qinglong.model.access import OWNER, ROLES
from qinglong.model.errors import QinglongError
from qinglong.model.shapes import Json
from qinglong.model.text import command

# Where a browser meets a tunnel to a unix socket.
_TUNNEL_PORT = "5701"
_WILDCARDS = ("0.0.0.0", "[::]")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--role", default=OWNER, type=str.lower, choices=ROLES, help="(default: owner)")
    parser.add_argument("--name", help="such as phone: to know its token in the audit, and to revoke it by")
    parser.add_argument("--expires", default="1h", metavar="TIME", help="like 15m or 8h (default: 1h)")


def run(context: Context) -> int:
    server, args = _server(context), context.args
    if args.name:
        _free_expired_name(context, args.name)
    created = create_token(context, args.role, args.name, args.expires)
    name, token = created["name"], created["token"]
    origin, forward = _route(server["listen"])
    # A browser keeps the fragment to itself, so the token reaches no server's or proxy's log.
    link = f"http://{origin}/#token={token}&project={context.project()}"
    revoke = command(f"token revoke {name}", context.project())
    note(f"This link signs in as {args.role} for {args.expires}. To end it sooner: {revoke}")
    if forward:
        note("From another machine, open a tunnel first, and then the same link:")
        note(f"  ssh -N -L {forward} {_ssh_destination(context, server)}")
    else:
        note("That address is plain HTTP. If a TLS proxy stands in front, put the proxy's address before the #.")
    return answer(context, {"name": name, "role": args.role, "url": link}, link)


def _free_expired_name(context: Context, name: str) -> None:
    """So that the same command gives a device its next link."""
    from qinglong.operations.reads.access import TOKENS
    from qinglong.operations.writes.access import REVOKE_TOKEN

    expiries = {token["name"]: token["expiresAtMs"] for token in context.perform(TOKENS)["tokens"]}
    if (expires_at_ms := expiries.get(name)) and expires_at_ms <= context.now():
        context.perform(REVOKE_TOKEN, name=name)


def _server(context: Context) -> Json:
    """In a Cluster, this machine's own if it has one."""
    servers = live_servers(context)
    if not servers:
        raise QinglongError("No server is running, and it is the server that has the console. Run 'qinglong serve'.")
    listening = [server for server in servers if "listen" in server]
    if not listening:
        raise QinglongError("The server runs with --headless, so it has no console. Restart it without that setting.")
    return min(listening, key=lambda server: server["name"] != context.settings.node_name)


def _route(listen: str) -> tuple[str, str | None]:
    """The address to browse, and what `ssh -L` needs to reach it from elsewhere, unless it is on the network."""
    if listen.startswith("unix:"):
        from shlex import quote

        return f"127.0.0.1:{_TUNNEL_PORT}", quote(f"{_TUNNEL_PORT}:{listen.removeprefix('unix:')}")
    host, _, port = listen.rpartition(":")
    host = "127.0.0.1" if host in _WILDCARDS else host
    if host == "127.0.0.1":
        return f"{host}:{port}", f"{port}:{host}:{port}"
    if host == "[::1]" or host.startswith("127."):
        return f"{host}:{port}", f"'{host}:{port}:{host}:{port}'"
    return listen, None


def _ssh_destination(context: Context, server: Json) -> str:
    """Over SSH, the address that the user came in by; a router's own name seldom resolves."""
    user = os.environ.get("USER", "USER")
    connection = os.environ.get("SSH_CONNECTION", "").split()
    elsewhere = context.settings.database is not None and server["name"] != context.settings.node_name
    if elsewhere or len(connection) != 4:
        return f"{user}@{server['name']}"
    *_, host, port = connection
    return f"{user}@{host}" if port == "22" else f"-p {port} {user}@{host}"
