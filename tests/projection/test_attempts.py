import base64

from qinglong.store.logs.files import TAIL_HEADER
from tests.projection.play import FAILED, execute, independent_steps, play

CONTENT = bytes(range(256)) * 200


def logged(api):
    api.site.apply(independent_steps("ab"))
    run_id = api.site.start("wide")
    outcome = FAILED._replace(cpu_ms=12, peak_bytes=4096)
    play(api.site, logs={"a": CONTENT, "b": b"one\r\n\x1b[31mtwo\x1b[0m\n"}, b=outcome)
    return run_id, f"runs/{run_id}/attempts/{api.site.attempts(run_id)[0]['id']}/log"


def test_attempts_page_in_order_of_start(any_api):
    run_id, _ = logged(any_api)
    first, second = any_api.pages(f"runs/{run_id}/attempts?limit=1", {"after_attempt_id": "attemptId"})
    assert [first["attempts"][0][name] for name in ("stepKey", "attempt", "status")] == ["a", 1, "succeeded"]
    facts = {"exitCode": 3, "resultCode": "exit_nonzero", "cpuMs": 12, "peakMemoryBytes": 4096, "node": "node-1"}
    assert second["attempts"][0].items() >= facts.items()
    any_api.get(f"runs/{run_id}/attempts?after_attempt_id=other-a1", 400, "invalid_run_attempt_list_query")


def test_log_ranges(any_api):
    _, path = logged(any_api)
    total = len(CONTENT)
    ranges = {"": (0, 32768), "?offset=5&length=3": (5, 8), "?offset=32768": (32768, total)}
    for query, (start, end) in (ranges | {f"?offset={2**53 - 1}": (total, total)}).items():
        part = any_api.get(path + query).json
        assert part["range"] == {"start": start, "endExclusive": end, "totalBytes": total}
        assert base64.b64decode(part["content"]) == CONTENT[start:end]
        assert (part["truncation"]["truncated"], part["complete"]) == (False, True)
    for query in ("length=0", "length=32769", "offset=-1"):
        any_api.get(f"{path}?{query}", 400, "invalid_run_log_query")


def test_a_capped_log_says_where_its_gap_is(api):
    run_id, path = logged(api)
    with open(api.site.store.logs.tail_path(api.site.attempts(run_id)[0]["id"]), "wb") as tail:
        tail.write((90_000).to_bytes(TAIL_HEADER) + b"the end")
    part = api.get(f"{path}?offset=60000").json
    assert (part["range"]["start"], base64.b64decode(part["content"])) == (90_000, b"the end")
    assert part["truncation"] == {"truncated": True, "omittedBytes": 38_800, "omittedAtOffset": len(CONTENT)}


def test_a_retired_log_is_gone_and_another_runs_attempt_is_not_found(any_api):
    run_id, path = logged(any_api)
    any_api.get(path.replace(f"runs/{run_id}", f"runs/{any_api.site.start('wide')}"), 404, "attempt_not_found")
    for attempt in (f"{run_id}-a999", f"{run_id}-a0", f"{run_id}-a{'9' * 30}", "nothing"):
        any_api.get(f"runs/{run_id}/attempts/{attempt}/log", 404, "attempt_not_found")
    execute(any_api.site, "UPDATE attempts SET log_retired = 1")
    any_api.get(path, 410, "log_retired")


def test_the_excerpt_is_the_plain_tail_of_the_step_at_fault(any_api):
    run_id, _ = logged(any_api)
    excerpt = any_api.get(f"runs/{run_id}/excerpt").json
    assert (excerpt["stepKey"], excerpt["text"], excerpt["untrusted"]) == ("b", "one\ntwo\n", True)
    assert any_api.get(f"runs/{run_id}/excerpt?step_key=a").json["truncated"]
    any_api.get(f"runs/{run_id}/excerpt?step_key=c", 404, "attempt_not_found")
