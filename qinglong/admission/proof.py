"""How the caller of a webhook shows that it knows the task's secret."""

import hmac
from typing import NamedTuple


class Proof(NamedTuple):
    #: Each may be the secret itself. One that is right is enough, as a proxy may add a header of its own.
    tokens: list[bytes]
    #: "sha256=" and the HMAC of the body in hex, as GitHub and Gitea send it.
    signature: bytes
    body: bytes

    def holds_for(self, secret: bytes) -> bool:
        # Digests all have one length, so the time taken does not tell the secret's.
        expected = _digest(secret, secret)
        matches = [hmac.compare_digest(_digest(secret, token), expected) for token in self.tokens]
        if self.signature:
            matches.append(hmac.compare_digest(self.signature.lower(), b"sha256=" + _digest(secret, self.body)))
        return any(matches)


def _digest(key: bytes, message: bytes) -> bytes:
    return hmac.digest(key, message, "sha256").hex().encode()
