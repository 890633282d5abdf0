"""What a check gives back."""

from enum import StrEnum
from typing import NamedTuple


class Severity(StrEnum):
    OK = "ok"
    WARNING = "warning"
    PROBLEM = "problem"


class Finding(NamedTuple):
    check: str
    status: Severity
    message: str
    fix: str | None = None


def ok(check: str, message: str) -> Finding:
    return Finding(check=check, status=Severity.OK, message=message)


def warning(check: str, message: str, fix: str | None) -> Finding:
    return Finding(check=check, status=Severity.WARNING, message=message, fix=fix)


def problem(check: str, message: str, fix: str) -> Finding:
    return Finding(check=check, status=Severity.PROBLEM, message=message, fix=fix)


def problem_from_sentences(check: str, sentences: str, default_fix: str) -> Finding:
    """Our messages give the cause in their first sentence, and the fix in the rest."""
    cause, _, fix = sentences.partition(". ")
    return problem(check, f"{cause.rstrip('.')}.", fix or default_fix)


def task_name(project: str, task_id: str, current_project: str) -> str:
    return task_id if project == current_project else f"{project}/{task_id}"
