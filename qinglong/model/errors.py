"""Failures that a user can act on. Each carries the code and status of its HTTP reply."""

from collections.abc import Iterable


class QinglongError(Exception):
    """The message names the cause and, where there is one, the fix."""

    status = 503
    code = "unavailable"

    def __init__(self, message: str, code: str | None = None, status: int | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.code = code or self.code
        self.status = status or self.status


class InputError(QinglongError):
    status = 400
    code = "invalid_request_body"


class NotFoundError(QinglongError):
    status = 404
    code = "not_found"


class ConflictError(QinglongError):
    status = 409
    code = "conflict"


class StoreError(QinglongError):
    """The store failed or gave rows that cannot be trusted. Only its owner may see the message."""

    code = "store_unavailable"


def suggestion(word: str, choices: Iterable[str]) -> str:
    """A sentence to append to a message about a mistyped name, or nothing."""
    from difflib import SequenceMatcher, get_close_matches
    from heapq import nlargest

    word = word[:256].casefold()
    by_folded = {choice.casefold(): choice for choice in choices}
    matcher = SequenceMatcher(b=word)

    def shared_letters(choice: str) -> float:
        matcher.set_seq1(choice)
        return matcher.quick_ratio()

    # Comparing the order of letters can take milliseconds for one long name, so only the likeliest get that far.
    matches = get_close_matches(word, nlargest(32, by_folded, key=shared_letters), n=1)
    return f" Did you mean '{by_folded[matches[0]]}'?" if matches else ""


def describe_fault(error: BaseException) -> str:
    """For the service's log: our own error's message, or any other error with its traceback.

    The traceback module would stay in memory with linecache and tokenize, only to quote lines that a bundle lacks.
    """
    if isinstance(error, QinglongError):
        return error.message
    places, trace = [], error.__traceback__
    while trace:
        code = trace.tb_frame.f_code
        places.append(f"{'/'.join(code.co_filename.split('/')[-2:])}:{trace.tb_lineno} in {code.co_name}")
        trace = trace.tb_next
    return f"{type(error).__name__}: {error}" + (f" (at {', called from '.join(places[::-1][:16])})" if places else "")
