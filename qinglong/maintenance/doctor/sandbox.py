"""What this host's sandbox enforces. Its limits are worth a warning only where a task relies on it."""

from collections.abc import Collection

from qinglong.maintenance.doctor.findings import Finding, ok, problem, warning
from qinglong.model.text import some_of
from qinglong.process.sandbox.host import describe


def check(needed_by: Collection[str]) -> Finding:
    """`needed_by` names the enabled tasks that would run here in a sandbox."""
    is_available, sentence, gaps = describe()
    message = " ".join([sentence if is_available else f"No job can be sandboxed. {sentence}", *gaps])
    if not needed_by or (is_available and not gaps):
        return ok("sandbox", f"For a service that runs as this user: {message}")
    message = f"{message} Needed by: {some_of(needed_by)}."
    if is_available:
        return warning("sandbox", message, "A newer kernel closes the gap.")
    fix = "Run doctor as the service's user to be sure. For code that you trust, set sandbox = false."
    return problem("sandbox", message, fix)
