"""Every HTTP request and MCP call passes here: credential, policy, durable audit, then the fence."""

from hmac import compare_digest

from qinglong.admission.throttle import FailureThrottle
from qinglong.keys.ring import KeyRing
from qinglong.keys.tokens import credential_id_of
from qinglong.model.access import PERMISSIONS, Request
from qinglong.model.errors import QinglongError
from qinglong.store.audit import AuditRecord
from qinglong.store.base import Store
from qinglong.store.reads import access
from qinglong.store.reads.access import Credential


class Gate:
    def __init__(self, store: Store, keys: KeyRing) -> None:
        self.store, self.keys = store, keys
        self._throttle = FailureThrottle()

    def admit(self, request: Request) -> Credential:
        """Returns only when the audit record is durable and the credential still stands."""
        token = request.token or ""
        credential_id = credential_id_of(token)
        credential, rejection = self._authenticate(credential_id, token)
        if credential is None or rejection:
            raise self._rejected(request, rejection)
        project = request.project or credential.project_id
        denial = _denial(credential, project, request)
        outcome, reason = ("denied", denial) if denial else ("allowed", f"role_{credential.role}")
        # Filed under the token's project, so that one project's callers can neither fill nor appear in another's audit.
        target = request.target if project == credential.project_id else f"project:{project}"
        self._audit(request, credential.project_id, f"token:{credential.name}", outcome, reason, target)
        if denial:
            raise QinglongError(f"This token lacks {request.permission} in this project.", "forbidden", 403)
        # The commit took time, in which the token may have been revoked, its role changed or its pepper withdrawn.
        if self._authenticate(credential_id, token) != (credential, ""):
            raise _authentication_unavailable()
        return credential

    def _authenticate(self, credential_id: str | None, token: str) -> tuple[Credential | None, str]:
        """The credential, and why it is rejected, if it is."""
        if credential_id is None:
            return None, "token_malformed" if token else "token_absent"
        try:
            credential = access.credential(self.store, credential_id)
            if credential is None:
                return None, "token_unknown"
            digest = self.keys.digest(credential.key_id, token)
            if digest is None:
                return None, "pepper_missing"
            if not compare_digest(digest, credential.digest):
                return None, "token_unknown"
            if credential.revoked_at_ms is not None:
                return None, "token_revoked"
            if credential.expires_at_ms is not None and credential.expires_at_ms <= self.store.now():
                return None, "token_expired"
        except (QinglongError, TypeError) as error:
            raise _authentication_unavailable() from error
        return credential, ""

    def _rejected(self, request: Request, reason: str) -> QinglongError:
        excess = self._throttle.count_failure()
        # Past the limit one record stands for the rest of the minute, so a flood cannot wear the flash.
        if excess <= 1:
            reasons = f"{reason} rate_limited" if excess else reason
            self._audit(request, request.project or "default", None, "authentication_rejected", reasons, None)
        if excess:
            return QinglongError("Too many failed authentications. Wait a minute.", "authentication_rate_limited", 429)
        return QinglongError("A valid Bearer token is required.", "authentication_required", 401)

    def _audit(
        self, request: Request, project: str, subject: str | None, outcome: str, reasons: str, target: str | None
    ) -> None:
        try:
            now = self.store.now()
            self.store.append_audit(
                AuditRecord(project, request.id, request.operation, subject, outcome, reasons, target, now)
            )
        except QinglongError as error:
            raise QinglongError("The audit record could not be written.", "security_audit_unavailable") from error


def _denial(credential: Credential, project: str, request: Request) -> str:
    if credential.project_id != project:
        return "other_project"
    if request.permission not in PERMISSIONS.get(credential.role, ()):
        return "permission_missing"
    if request.changes and credential.project_status != "active":
        return "project_archived"
    return ""


def _authentication_unavailable() -> QinglongError:
    return QinglongError("The credential could not be confirmed.", "authentication_unavailable")
