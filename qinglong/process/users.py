"""Who a child runs as."""

import os
import pwd
from typing import NamedTuple

from qinglong.process.launch import StartError


class User(NamedTuple):
    name: str
    home: str
    uid: int
    gid: int
    groups: list[int]


def service_user() -> User:
    try:
        entry = pwd.getpwuid(os.geteuid())
        name, home = entry.pw_name, entry.pw_dir
    except KeyError:
        # Containers often run as a bare number.
        name, home = str(os.geteuid()), "/"
    return User(name=name, home=os.environ.get("HOME") or home, uid=os.geteuid(), gid=os.getegid(), groups=[])


def find_user(name: str) -> User:
    """By name or number. Raises StartError if there is none."""
    try:
        entry = pwd.getpwuid(int(name)) if name.isdecimal() else pwd.getpwnam(name)
    except (KeyError, OverflowError, ValueError):
        raise StartError("user_unavailable", f"There is no user {name} on this machine.") from None
    groups = os.getgrouplist(entry.pw_name, entry.pw_gid)
    return User(name=entry.pw_name, home=entry.pw_dir, uid=entry.pw_uid, gid=entry.pw_gid, groups=groups)


def expand_home(path: str, home: str) -> str:
    return home + path[1:] if path.partition("/")[0] == "~" else os.path.expanduser(path)
