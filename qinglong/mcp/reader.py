"""The way from a tool to the store: the token, the gate, and a connection held only while calls keep coming."""

import os
import sys
from typing import TYPE_CHECKING

from qinglong.installation import Installation
from qinglong.model.errors import QinglongError

if TYPE_CHECKING:
    from qinglong.admission.gate import Gate
    from qinglong.model.shapes import Json
    from qinglong.operations.operation import Operation

TOKEN, TOKEN_FILE = "QINGLONG_TOKEN", "QINGLONG_TOKEN_FILE"
_REMEDY = "'qinglong mcp config' makes a token and prints the settings that use it."


class StoreReader:
    """Hosts keep a server for weeks. Letting go between bursts means that it follows a restore or an upgrade."""

    def __init__(self, installation: Installation) -> None:
        self._installation = installation
        self._gate: Gate | None = None
        self.is_open = False

    def read(self, operation: "Operation", args: "Json") -> "Json":
        from qinglong.operations.callers import TokenCaller
        from qinglong.operations.perform import perform
        from qinglong.store.audit import new_id

        token, trouble = _token()
        try:
            installation = self._installation
            caller = TokenCaller(installation, self._open(), new_id(), token, installation.settings.project)
            return perform(caller, operation, args).body
        except QinglongError as error:
            if error.status == 401:
                raise QinglongError(f"{trouble} {_REMEDY}", error.code, error.status) from None
            if error.status == 403 and operation.permission == "artifact.read":
                hint = "'qinglong mcp config --logs' makes one that may read logs."
                raise QinglongError(f"{error.message} {hint}", error.code, error.status) from None
            if error.status == 503:
                print(f"qinglong: {error.__cause__ or error}", file=sys.stderr)
                self.close()
            raise

    def _open(self) -> "Gate":
        from qinglong.admission.gate import Gate

        if self._gate is None:
            self._gate = Gate(self._installation.open_store("audit"), self._installation.keys)
        elif not self.is_open:
            # The gate stays, and with it the count of failed authentications.
            self._gate.store = self._installation.open_store("audit")
        self.is_open = True
        return self._gate

    def close(self) -> None:
        self.is_open = False
        self._installation.close()


def read_token_file(path: str) -> str:
    with open(path, encoding="utf-8-sig", errors="replace") as file:
        return file.read(1024).strip()


def _token() -> tuple[str | None, str]:
    """The token as it is now, and what to say if it is refused.

    The file comes first: a stronger token that the host inherited from a shell must not replace the one chosen for it.
    """
    from qinglong.keys.tokens import credential_id_of

    if path := os.environ.get(TOKEN_FILE):
        try:
            token, source = read_token_file(os.path.expanduser(path)), f"The file named by {TOKEN_FILE}"
        except OSError as error:
            return None, f"The file named by {TOKEN_FILE} cannot be read: {error.strerror}."
    elif token := os.environ.get(TOKEN, "").strip():
        source = TOKEN
    else:
        return None, f"There is no token: neither {TOKEN} nor {TOKEN_FILE} is set."
    if credential_id_of(token) is None:
        return token, f"{source} must hold one token (ql3c_...), as UTF-8 text, and nothing else."
    return token, "The token is unknown, expired or revoked."
