"""The form of a token. The store keeps only its digest under a pepper."""

import os
import re
from binascii import b2a_base64

_TOKEN = re.compile(r"ql3c_([0-9a-f]{16})_[A-Za-z0-9_-]{43}")


def new_token(credential_id: str) -> str:
    secret = b2a_base64(os.urandom(32)).decode().rstrip("=\n").replace("+", "-").replace("/", "_")
    return f"ql3c_{credential_id}_{secret}"


def credential_id_of(token: str) -> str | None:
    match = _TOKEN.fullmatch(token)
    return match[1] if match else None
