# What each task keeps of its runs after retention has removed them. model/trends.py has the limits and the rules.
# task_results: its latest results, as a ring. Overwriting a slot writes one page, and adding and removing rows three.
# task_weeks: the sums of all results up to when the ring last went round.
# task_failures: the causes in its latest runs with a failed step. `steps` counts a fan-out's children that share one.
# task_troubles: a row only for a task that has ever failed, or been flaky or slow.
_TABLES = """
CREATE TABLE task_results (
    project_id {id} NOT NULL,
    task_id {id} NOT NULL,
    slot INTEGER NOT NULL,
    number BIGINT NOT NULL,
    run_seq BIGINT NOT NULL,
    run_id TEXT NOT NULL,
    status TEXT NOT NULL,
    finished_at_ms BIGINT NOT NULL,
    duration_ms BIGINT NOT NULL,
    retried INTEGER NOT NULL,
    cpu_ms BIGINT,
    peak_bytes BIGINT,
    PRIMARY KEY (project_id, task_id, slot)
) {clustered};

CREATE TABLE task_weeks (
    project_id {id} NOT NULL,
    task_id {id} NOT NULL,
    start_ms BIGINT NOT NULL,
    runs BIGINT NOT NULL,
    failures BIGINT NOT NULL,
    total_ms BIGINT NOT NULL,
    longest_ms BIGINT NOT NULL,
    cpu_ms BIGINT NOT NULL,
    peak_bytes BIGINT NOT NULL,
    PRIMARY KEY (project_id, task_id, start_ms)
) {clustered};

CREATE TABLE task_failures (
    project_id {id} NOT NULL,
    task_id {id} NOT NULL,
    run_seq BIGINT NOT NULL,
    step_key {id} NOT NULL,
    run_id TEXT NOT NULL,
    at_ms BIGINT NOT NULL,
    result_code TEXT NOT NULL,
    required INTEGER NOT NULL,
    steps INTEGER NOT NULL,
    PRIMARY KEY (project_id, task_id, run_seq, step_key)
) {clustered};

CREATE TABLE task_troubles (
    project_id {id} NOT NULL,
    task_id {id} NOT NULL,
    failed_at_ms BIGINT,
    failures_in_row BIGINT NOT NULL DEFAULT 0,
    is_flaky INTEGER NOT NULL DEFAULT 0,
    flaky_at_ms BIGINT,
    flaky_run_id TEXT,
    retries INTEGER NOT NULL DEFAULT 0,
    flips INTEGER NOT NULL DEFAULT 0,
    is_slow INTEGER NOT NULL DEFAULT 0,
    slow_at_ms BIGINT,
    slow_run_id TEXT,
    slow_ms BIGINT NOT NULL DEFAULT 0,
    usual_ms BIGINT NOT NULL DEFAULT 0,
    PRIMARY KEY (project_id, task_id)
) {clustered};

CREATE INDEX tasks_skipped ON tasks (project_id, skip_at_ms) WHERE skip_reason IS NOT NULL
"""

# `age` is 1 for a task's latest result. 604800000 is a week, and 345600000 the first Monday after the epoch.
# Failed steps share a cause if they are under one step of the run and their keys differ only in digits.
_FROM_HISTORY = """
CREATE TABLE past_results AS
SELECT project_id, task_id, seq AS run_seq, run_id, status, finished_at_ms, retried, cpu_ms, peak_bytes,
    CASE WHEN working_ms < elapsed_ms THEN working_ms ELSE elapsed_ms END AS duration_ms,
    row_number() OVER (PARTITION BY project_id, task_id ORDER BY seq DESC) AS age
FROM (
    SELECT runs.project_id, task_id, seq, runs.id AS run_id, status, finished_at_ms,
        finished_at_ms - coalesce(started_at_ms, finished_at_ms) AS elapsed_ms,
        (SELECT coalesce(sum(attempts.finished_at_ms - attempts.started_at_ms), 0) FROM attempts WHERE run_seq = seq)
            AS working_ms,
        (SELECT count(*) FROM attempts WHERE run_seq = seq AND attempt > 1 AND attempts.status = 'succeeded')
            AS retried,
        (SELECT sum(cpu_ms) FROM attempts WHERE run_seq = seq) AS cpu_ms,
        (SELECT max(peak_bytes) FROM attempts WHERE run_seq = seq) AS peak_bytes
    FROM runs JOIN tasks ON tasks.project_id = runs.project_id AND tasks.id = task_id
    WHERE deleted = 0 AND status IN ('succeeded', 'failed', 'timed_out')
) AS ended;

INSERT INTO task_results
SELECT project_id, task_id, row_number() OVER in_order, row_number() OVER in_order,
    run_seq, run_id, status, finished_at_ms, duration_ms,
    CASE WHEN retried > 0 THEN 1 ELSE 0 END, cpu_ms, peak_bytes
FROM past_results WHERE age < 32 WINDOW in_order AS (PARTITION BY project_id, task_id ORDER BY run_seq);

INSERT INTO task_weeks
SELECT project_id, task_id, start_ms, runs, failures, total_ms, longest_ms, cpu_ms, peak_bytes FROM (
    SELECT project_id, task_id, start_ms, count(*) AS runs,
        sum(CASE WHEN status = 'succeeded' THEN 0 ELSE 1 END) AS failures,
        sum(duration_ms) AS total_ms, max(duration_ms) AS longest_ms,
        coalesce(sum(cpu_ms), 0) AS cpu_ms, coalesce(max(peak_bytes), 0) AS peak_bytes,
        row_number() OVER (PARTITION BY project_id, task_id ORDER BY start_ms DESC) AS week_age
    FROM (
        SELECT *, (finished_at_ms - 345600000) / 604800000 * 604800000 + 345600000 AS start_ms
        FROM past_results WHERE age >= 32
    ) AS older GROUP BY project_id, task_id, start_ms
) AS weeks WHERE week_age <= 13;

INSERT INTO task_failures
SELECT project_id, task_id, run_seq, step_key, run_id, at_ms, result_code, required, step_count FROM (
    SELECT project_id, task_id, past.run_seq, min(step_key) AS step_key, run_id, past.finished_at_ms AS at_ms,
        result_code, CASE WHEN past.status = 'succeeded' THEN 0 ELSE required END AS required, count(*) AS step_count,
        dense_rank() OVER (PARTITION BY project_id, task_id ORDER BY past.run_seq DESC) AS failure_age
    FROM past_results AS past JOIN steps ON steps.run_seq = past.run_seq
    WHERE result_code IS NOT NULL AND result_code <> 'child_not_succeeded' AND steps.status IN ('failed', 'timed_out')
    GROUP BY project_id, task_id, past.run_seq, run_id, past.finished_at_ms, past.status, result_code, steps.required,
        substr(step_key, 1, {find}(step_key || '.', '.')), replace(replace(replace(replace(replace(replace(replace(
            replace(replace(replace(step_key, '0', ''), '1', ''), '2', ''), '3', ''), '4', ''), '5', ''), '6', ''),
            '7', ''), '8', ''), '9', '')
) AS causes WHERE failure_age <= 64;

INSERT INTO task_troubles (project_id, task_id, failed_at_ms, failures_in_row)
SELECT project_id, task_id, max(CASE WHEN status <> 'succeeded' THEN finished_at_ms END),
    coalesce(min(CASE WHEN status = 'succeeded' THEN age END) - 1, count(*))
FROM past_results GROUP BY project_id, task_id;
DROP TABLE past_results;

INSERT INTO task_troubles (project_id, task_id, failed_at_ms)
SELECT project_id, task_id, max(at_ms) FROM task_failures WHERE true GROUP BY project_id, task_id
ON CONFLICT (project_id, task_id) DO UPDATE SET failed_at_ms = excluded.failed_at_ms;

INSERT INTO task_troubles (project_id, task_id, is_flaky, flaky_at_ms, flaky_run_id, retries, flips)
SELECT results.project_id, results.task_id, 1, finished_at_ms, run_id, retries, flips FROM (
    SELECT project_id, task_id, sum(needed_retry) AS retries, sum(flipped) AS flips,
        max(CASE WHEN needed_retry = 1 THEN run_seq END) AS last_retry_seq,
        max(CASE WHEN needed_retry = 1 OR flipped = 1 THEN run_seq END) AS last_seq
    FROM (
        SELECT project_id, task_id, run_seq, row_number() OVER latest AS age,
            CASE WHEN status = 'succeeded' THEN retried ELSE 0 END AS needed_retry,
            CASE WHEN (status = 'succeeded') <> (lead(status) OVER latest = 'succeeded')
                AND row_number() OVER latest < 10 THEN 1 ELSE 0 END AS flipped
        FROM task_results WINDOW latest AS (PARTITION BY project_id, task_id ORDER BY run_seq DESC)
    ) AS marked WHERE age <= 10 GROUP BY project_id, task_id
) AS counted JOIN task_results AS results
    ON results.project_id = counted.project_id AND results.task_id = counted.task_id
WHERE run_seq = CASE WHEN flips >= 3 THEN last_seq ELSE last_retry_seq END
ON CONFLICT (project_id, task_id) DO UPDATE SET is_flaky = 1, flaky_at_ms = excluded.flaky_at_ms,
    flaky_run_id = excluded.flaky_run_id, retries = excluded.retries, flips = excluded.flips;

INSERT INTO task_troubles (project_id, task_id, is_slow, slow_at_ms, slow_run_id, slow_ms, usual_ms)
SELECT latest.project_id, latest.task_id, 1, latest.finished_at_ms, latest.run_id, latest.duration_ms, earlier.usual_ms
FROM (
    SELECT project_id, task_id, last_seq, duration_ms AS usual_ms,
        row_number() OVER (PARTITION BY project_id, task_id ORDER BY duration_ms) AS place,
        count(*) OVER (PARTITION BY project_id, task_id) AS successes
    FROM (SELECT *, max(run_seq) OVER (PARTITION BY project_id, task_id) AS last_seq FROM task_results) AS results
    WHERE status = 'succeeded' AND retried = 0 AND run_seq < last_seq
) AS earlier JOIN task_results AS latest
    ON latest.project_id = earlier.project_id AND latest.task_id = earlier.task_id AND latest.run_seq = last_seq
WHERE successes >= 3 AND place = (successes + 1) / 2 AND latest.status = 'succeeded' AND latest.retried = 0
    AND latest.duration_ms >= 3 * earlier.usual_ms AND latest.duration_ms >= earlier.usual_ms + 2000
ON CONFLICT (project_id, task_id) DO UPDATE SET is_slow = 1, slow_at_ms = excluded.slow_at_ms,
    slow_run_id = excluded.slow_run_id, slow_ms = excluded.slow_ms, usual_ms = excluded.usual_ms;

DELETE FROM task_troubles WHERE failed_at_ms IS NULL AND is_flaky = 0 AND is_slow = 0
"""

STATEMENTS = f"{_TABLES};{_FROM_HISTORY}"
