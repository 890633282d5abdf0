"""The path of a script within its folder, and the key that stands for that path in a URL."""

from binascii import a2b_base64, b2a_base64

from qinglong.model.errors import InputError
from qinglong.model.limits import MIB
from qinglong.model.shapes import Text, Word
from qinglong.model.text import plain

#: Two keys of this length, a folder and a cursor, fit one URL.
PATH_BYTES = 270
_NAME_BYTES = 255
FILE_BYTES = 8 * MIB

SCRIPT_PATH = Text(PATH_BYTES)
SCRIPT_KEY = Word("[A-Za-z0-9_-]{2,360}", "a path in unpadded base64url")


def why_invalid(path: str) -> str | None:
    names = path.split("/")
    if plain(path) != path or "\n" in path or "\t" in path:
        return "must be UTF-8, with no control characters"
    if not {"", ".", ".."}.isdisjoint(names):
        return "must start within the script folder, like jd/sign.py, with no '.', '..' or empty part"
    if len(path.encode()) > PATH_BYTES or any(len(name.encode()) > _NAME_BYTES for name in names):
        return f"may take {PATH_BYTES} bytes, and each name in it {_NAME_BYTES}"
    return None


def check_path(path: str) -> str:
    if reason := why_invalid(path):
        raise InputError(f"A script's path {reason}.", "invalid_script_path")
    return path


def key_of(path: str) -> str:
    """Needs no percent-encoding, so every proxy and client passes it on unchanged."""
    return b2a_base64(check_path(path).encode()).decode().rstrip("=\n").replace("+", "-").replace("/", "_")


def path_of(key: str) -> str:
    """A path has exactly one key."""
    try:
        path = a2b_base64(key.replace("-", "+").replace("_", "/") + "==").decode()
    except ValueError:
        path = None
    if path is None or key_of(path) != key:
        raise InputError("A script's key is its UTF-8 path in base64url, with no '='.", "invalid_script_path")
    return path
