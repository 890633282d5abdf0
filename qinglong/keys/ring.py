"""The key ring, kept in a file outside the database. Rotating adds a key; the old ones stay for what uses them."""

import json
import os
from typing import TYPE_CHECKING, NamedTuple

from qinglong.model.errors import QinglongError

if TYPE_CHECKING:
    from hmac import HMAC

    from nacl.secret import Aead


class KeyRingError(QinglongError):
    code = "keys_unavailable"


class RingKey(NamedTuple):
    #: For token digests.
    pepper: bytes
    #: For secrets.
    cipher: bytes


class KeyRing:
    def __init__(self, path: str) -> None:
        self.path = path
        self._seen: tuple[object, dict[str, RingKey]] = (None, {})
        self._keyed: dict[RingKey, HMAC] = {}

    def keys(self) -> dict[str, RingKey]:
        """As the file holds them now, oldest first. Empty if there is no file."""
        try:
            status = os.stat(self.path)
            identity = (status.st_ino, status.st_ctime_ns, status.st_size)
            if identity != self._seen[0]:
                with open(self.path, "rb") as file:
                    entries = json.load(file)["keys"]
                keys = {
                    key["id"]: RingKey(bytes.fromhex(key["pepper"]), bytes.fromhex(key["cipher"])) for key in entries
                }
                self._seen = (identity, keys)
        except FileNotFoundError:
            return {}
        except OSError as error:
            raise KeyRingError(f"Cannot read the keys at {self.path}: {error.strerror}.") from None
        except (ValueError, KeyError, TypeError):
            raise KeyRingError(f"The key file {self.path} is damaged. Put back a copy from a backup.") from None
        return self._seen[1]

    def has(self, key_id: str) -> bool:
        return self.keys().get(key_id) is not None

    def active_id(self) -> str:
        if not (keys := self.keys()):
            raise KeyRingError(
                f"There are no keys at {self.path}. Copy the store's key file there, or name it with --keys. "
                "If it is lost, 'qinglong keys rotate' starts a new ring; then set secrets and create tokens again."
            )
        return next(reversed(keys))

    def add_key(self) -> str:
        """The caller holds the data folder's lock."""
        key_id = os.urandom(4).hex()
        self._write({**self.keys(), key_id: RingKey(os.urandom(32), os.urandom(32))})
        return key_id

    def adopt(self, others: dict[str, RingKey]) -> bool:
        """Add those that the ring lacks, keeping its newest key the active one. The caller holds the folder's lock."""
        own = self.keys()
        if any(own.get(key_id, key) != key for key_id, key in others.items()):
            raise KeyRingError(f"{self.path} holds a different key under the same id. Move that file away first.")
        if lacking := {key_id: key for key_id, key in others.items() if key_id not in own}:
            self._write(lacking | own)
        return bool(lacking)

    def _write(self, keys: dict[str, RingKey]) -> None:
        entries = [{"id": name, "pepper": key.pepper.hex(), "cipher": key.cipher.hex()} for name, key in keys.items()]
        try:
            write_private(self.path, json.dumps({"keys": entries}, indent=1).encode())
        except OSError as error:
            raise KeyRingError(f"Cannot write the keys at {self.path}: {error.strerror}.") from None

    def digest(self, key_id: str, message: str) -> str | None:
        """None if the ring lacks that key."""
        import hmac

        key = self.keys().get(key_id)
        if key is None:
            return None
        # Every request needs two. A copy of a keyed state is quicker than keying anew, and keeps the GIL.
        if key not in self._keyed:
            self._keyed[key] = hmac.new(key.pepper, digestmod="sha256")
        state = self._keyed[key].copy()
        state.update(message.encode())
        return state.hexdigest()

    def fingerprint(self, key_id: str, value: str) -> str:
        """Tells a secret value from another, and nothing about it. Unlike `digest`, it does not load OpenSSL."""
        from nacl.hash import blake2b

        return blake2b(value.encode(), 16, self.keys()[key_id].pepper, person=b"fingerprint").decode()

    def seal(self, content: bytes, context: str) -> tuple[str, bytes]:
        """`context` says what the content is, so that it cannot be moved to another name or project."""
        key_id = self.active_id()
        return key_id, bytes(_cipher(self.keys()[key_id]).encrypt(content, context.encode()))

    def unseal(self, key_id: str, sealed: bytes, context: str) -> bytes:
        if not (key := self.keys().get(key_id)):
            raise KeyRingError(f"It is encrypted with key {key_id}, which {self.path} lacks.")
        cipher = _cipher(key)
        from nacl.exceptions import CryptoError

        try:
            return cipher.decrypt(bytes(sealed), context.encode())
        except CryptoError:
            raise KeyRingError(f"It cannot be decrypted with key {key_id}: the key or the value is damaged.") from None


def _cipher(key: RingKey) -> "Aead":
    try:
        from nacl.secret import Aead
    except ImportError:
        # A bundle takes it from the system.
        raise KeyRingError(
            "Secrets need PyNaCl 1.5 or later. Install the package python3-nacl (python3-pynacl on OpenWrt)."
        ) from None
    return Aead(key.cipher)


def write_private(path: str, content: bytes) -> None:
    """Replace a file durably and at once. It is readable only by the owner of its folder."""
    path = os.path.realpath(path)
    folder = os.open(os.path.dirname(path), os.O_RDONLY)
    try:
        with open(os.open(f"{path}.new", os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW, 0o600), "wb") as file:
            if (owner := os.fstat(folder)).st_uid != 0 == os.geteuid():
                os.fchown(file.fileno(), owner.st_uid, owner.st_gid)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        os.replace(f"{path}.new", path)
        os.fsync(folder)
    finally:
        os.close(folder)
