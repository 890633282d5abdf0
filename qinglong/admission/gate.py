"""Every HTTP request and MCP call passes here: credential, policy, durable audit, then the fence."""

from collections.abc import Callable, Iterable
from hmac import compare_digest

from qinglong.admission.batching import Batcher
from qinglong.admission.throttle import FailureThrottle
from qinglong.keys.ring import KeyRing
from qinglong.keys.tokens import credential_id_of
from qinglong.model.access import Denial, Request, denial
from qinglong.model.errors import QinglongError, StoreError
from qinglong.model.text import DEFAULT_PROJECT
from qinglong.store.audit import AuditRecord
from qinglong.store.base import Store
from qinglong.store.reads import access
from qinglong.store.reads.access import Credential

#: A token's credential, the reason why it is rejected, or what kept us from knowing.
_Finding = Credential | str | Exception
#: For a webhook, in the place of a token: gives its credential, or the reason why it is rejected.
ProofCheck = Callable[[], Credential | str]
_Evidence = str | ProofCheck | None


class _Case:
    __slots__ = ("credential", "evidence", "is_webhook", "record", "refusal", "request", "verdict")

    def __init__(self, request: Request, check_proof: ProofCheck | None) -> None:
        self.request, self.is_webhook = request, check_proof is not None
        self.evidence: _Evidence = check_proof or request.token
        self.record: AuditRecord | None = None
        self.credential: Credential | None = None
        self.refusal: QinglongError | None = None
        #: Set last of all, so that a batch that breaks off admits nobody.
        self.verdict: Credential | QinglongError | None = None


class Gate:
    def __init__(self, store: Store, keys: KeyRing, throttle: FailureThrottle | None = None) -> None:
        self.store, self.keys = store, keys
        self._throttle = throttle or FailureThrottle()
        # Requests that arrive together share one commit, and their lookups before and after it.
        self._batcher = Batcher(self._admit_all)

    def admit(self, request: Request, check_proof: ProofCheck | None = None) -> Credential:
        """Returns only when the audit record is durable and the credential still stands."""
        self._batcher.submit(case := _Case(request, check_proof))
        if isinstance(case.verdict, Credential):
            return case.verdict
        raise case.verdict or _authentication_unavailable(None)

    def admit_together(self, requests: Iterable[Request]) -> list[Credential | QinglongError]:
        """Like `admit` for each, with a refusal in the place of its credential."""
        cases = [_Case(request, None) for request in requests]
        self._batcher.submit(*cases)
        return [case.verdict or _authentication_unavailable(None) for case in cases]

    def confirm(self, request: Request, credential: Credential) -> Credential:
        """For an admitted request that has waited since. It is judged anew only if its credential has changed."""
        return credential if self._authenticate(request.token) == credential else self.admit(request)

    def is_flooded(self) -> bool:
        """Whether so many authentications have failed in this minute that someone must be guessing."""
        return self._throttle.is_flooded()

    def _admit_all(self, cases: list[_Case]) -> None:
        findings = self._authenticate_all(cases)
        for case in cases:
            self._judge(case, findings[case.evidence])
        self._audit(cases)
        # The commit took time, in which a token may have been revoked, its role changed or its pepper withdrawn.
        findings = self._authenticate_all([case for case in cases if not case.refusal])
        for case in cases:
            if case.refusal:
                case.verdict = case.refusal
            elif (finding := findings[case.evidence]) == case.credential:
                case.verdict = case.credential
            else:
                case.verdict = _authentication_unavailable(finding)

    def _authenticate_all(self, cases: list[_Case]) -> dict[_Evidence, _Finding]:
        return {evidence: self._authenticate(evidence) for evidence in {case.evidence for case in cases}}

    def _authenticate(self, evidence: _Evidence) -> _Finding:
        try:
            return evidence() if callable(evidence) else self._check_token(evidence)
        except QinglongError as error:
            return error

    def _check_token(self, token: str | None) -> Credential | str:
        if not token:
            return "token_absent"
        if (credential_id := credential_id_of(token)) is None:
            return "token_malformed"
        if (credential := access.credential(self.store, credential_id)) is None:
            return "token_unknown"
        if (digest := self.keys.digest(credential.key_id, token)) is None:
            return "pepper_missing"
        if not compare_digest(digest.encode(), str(credential.digest).encode()):
            return "token_unknown"
        if credential.revoked_at_ms is not None:
            return "token_revoked"
        if not isinstance(credential.expires_at_ms, int | None):
            raise StoreError("A token's time of expiry is damaged in the store.", "store_damaged")
        if credential.expires_at_ms is not None and credential.expires_at_ms <= self.store.now():
            return "token_expired"
        return credential

    def _judge(self, case: _Case, finding: _Finding) -> None:
        if isinstance(finding, Credential):
            self._apply_policy(case, finding)
        elif isinstance(finding, str):
            self._reject(case, finding)
        else:
            case.refusal = _authentication_unavailable(finding)

    def _apply_policy(self, case: _Case, credential: Credential) -> None:
        request, own = case.request, credential.project_id
        denied = denial(request, credential.role, own, is_archived=credential.project_status != "active")
        if denied:
            case.refusal = QinglongError(_DENIALS[denied].format(request.permission), "forbidden", 403)
        case.credential = credential
        # Filed under the token's project, so that one project's callers can neither fill nor appear in another's audit.
        case.record = AuditRecord(
            project_id=own,
            request_id=request.id,
            operation_id=request.operation,
            subject=f"{'webhook' if case.is_webhook else 'token'}:{credential.name}",
            outcome="denied" if denied else "allowed",
            reasons=denied or ("webhook_secret" if case.is_webhook else f"role_{credential.role}"),
            target=f"project:{request.project}" if denied is Denial.OTHER_PROJECT else request.target,
            occurred_at_ms=self.store.now(),
            is_change=int(request.changes and not denied),
        )

    def _reject(self, case: _Case, reason: str) -> None:
        request, excess = case.request, self._throttle.count_failure()
        # Past the limit one record stands for the rest of the minute, so a flood cannot wear the flash.
        if excess <= 1:
            case.record = AuditRecord(
                project_id=request.project or DEFAULT_PROJECT,
                request_id=request.id,
                operation_id=request.operation,
                subject=None,
                outcome="authentication_rejected",
                reasons=f"{reason} rate_limited" if excess else reason,
                target=request.target if case.is_webhook else None,
                occurred_at_ms=self.store.now(),
            )
        required = "Proof of the webhook's secret" if case.is_webhook else "A valid Bearer token"
        case.refusal = (
            QinglongError("Too many failed authentications. Wait a minute.", "authentication_rate_limited", 429)
            if excess
            else QinglongError(f"{required} is required.", "authentication_required", 401)
        )

    def _audit(self, cases: list[_Case]) -> None:
        try:
            if records := [case.record for case in cases if case.record]:
                self.store.append_audit(*records)
        except QinglongError as error:
            for case in cases:
                if case.record:
                    case.refusal = QinglongError("The audit record could not be written.", "security_audit_unavailable")
                    case.refusal.__cause__ = error


# An unknown project and another's must read alike.
_DENIALS = {
    Denial.OTHER_PROJECT: "This token lacks {} in this project.",
    Denial.PERMISSION_MISSING: "This token lacks {} in this project.",
    Denial.PROJECT_ARCHIVED: "The project is archived, so it allows only reads.",
}


def _authentication_unavailable(finding: _Finding | None) -> QinglongError:
    error = QinglongError("The credential could not be confirmed.", "authentication_unavailable")
    error.__cause__ = finding if isinstance(finding, Exception) else None
    return error
