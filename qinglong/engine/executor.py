"""Between attempts and processes: a claim becomes a launch, and an exit becomes a result."""

import os
import re
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from qinglong.control.attempts import Claim, Result
from qinglong.engine.config import EngineConfig
from qinglong.model.environment import parse_outputs
from qinglong.model.errors import InputError
from qinglong.model.limits import KIB, OUTPUT_BYTES, VARIABLE_BYTES
from qinglong.model.masks import masks_in_outputs, masks_in_secrets_file
from qinglong.model.packages import is_install
from qinglong.model.states import AttemptStatus, Outcome, StepFault
from qinglong.model.units import exact_duration
from qinglong.process import pidfile, resources
from qinglong.process.files import ReturnFiles, return_file_stem
from qinglong.process.handover import Children
from qinglong.process.launch import Confinement, EndedBy, Exit, Launch, ReturnFile
from qinglong.process.location import StoreLocation
from qinglong.process.logwriter import LogWriter
from qinglong.process.masking import mask_text
from qinglong.process.pidfile import PidFile
from qinglong.process.scripts import named_scripts
from qinglong.process.supervisor import Supervisor
from qinglong.process.table import Identity, Marker
from qinglong.process.temporary import remove_temporary_folder
from qinglong.store.folder import DataFolder
from qinglong.store.logs.files import LogFiles
from qinglong.store.places import script_folder

_OUTPUT = ReturnFile(variable="QINGLONG_OUTPUT", suffix=".out", limit=OUTPUT_BYTES)
_SECRETS = ReturnFile(variable="QINGLONG_SECRETS", suffix=".secrets", limit=2 * VARIABLE_BYTES)
_NOTIFY = ReturnFile(variable="QINGLONG_NOTIFY", suffix=".notify", limit=16 * KIB)
_PAYLOAD = ReturnFile(variable="QINGLONG_PAYLOAD", suffix=".payload", limit=0)

_LOST = Outcome(AttemptStatus.LOST, "lost")
_INTERRUPTED = _LOST._replace(detail="The service was stopped while it ran, and ended it.")
_FENCED = _LOST._replace(detail="Its node lost contact with the database, and ended it before the lease ran out.")
_CANNOT_FORK = rb"(?is)can(?:no|')t (?:v?fork|start new thread)|fork.{0,400}resource temporarily unavailable"


class AttemptKey(NamedTuple):
    """Names an attempt to its own processes."""

    run_id: str
    step_key: str
    attempt: int


class Job:
    def __init__(self, claim: Claim, log: LogWriter) -> None:
        self.claim, self.log = claim, log
        #: The outcome that it gets if it ends because we asked for that.
        self.verdict: Outcome | None = None


class ExecutorState(NamedTuple):
    """What outlasts a restart in place."""

    jobs: dict[str, Job]
    children: Children


class Executor:
    """`launch`, `end`, `order` and the questions are for any thread. The rest is for the supervisor's."""

    def __init__(
        self, folder: DataFolder, pid_file: PidFile, config: EngineConfig, done: Callable[[Result], None]
    ) -> None:
        if not self.allow_slots(config.slots):
            raise InputError(
                f"{config.slots} jobs at once need more open files than we may have. "
                "Lower --max-jobs, or raise ulimit -n."
            )
        self._folder, self._config, self._done = folder, config, done
        location = config.store_location or StoreLocation(variables={}, private_paths=[], database_ports=[])
        self.supervisor = Supervisor(folder, pid_file, location, config.report)
        self.files = LogFiles(folder.logs)
        #: By attempt id.
        self.jobs: dict[str, Job] = {}
        self._trusted_variables = {name: os.environ[name] for name in config.pass_env if name in os.environ}
        self._trusted_variables |= location.variables

    @property
    def lease_ends_at(self) -> float | None:
        """Cluster: past this moment another node may take our attempts for lost, so none may still be running."""
        return self.supervisor.fence_at

    @lease_ends_at.setter
    def lease_ends_at(self, moment: float | None) -> None:
        self.supervisor.fence_at = moment

    def stalled_for(self) -> float:
        """Seconds for which the supervisor has been at one piece of work. Zero while it sleeps."""
        return self.supervisor.stalled_for()

    def has_room(self) -> bool:
        return resources.has_room_for_a_job()

    def allow_slots(self, slots: int) -> bool:
        """False if the limit on descriptors cannot be raised for so many jobs."""
        return resources.allow_descriptors(slots)

    def order(self, action: Callable[[], None]) -> None:
        self.supervisor.order(action)

    def run(self) -> None:
        self.supervisor.run()

    def hand_over(self) -> ExecutorState | None:
        """None unless every child is a job that simply runs."""
        children = self.supervisor.hand_over()
        if children is None or {child.launch.name for child in children.running} != self.jobs.keys():
            return None
        # A child that prepares a job has an `on_exit` of its own, which cannot be handed over.
        ends = (child.launch.on_exit for child in children.running)
        is_plain = all(isinstance(end, partial) and end.func == self._report_exit for end in ends)
        return ExecutorState(self.jobs, children) if is_plain else None

    def take_over(self, state: ExecutorState) -> None:
        self.jobs = state.jobs
        for child in state.children.running:
            child.launch = child.launch._replace(on_exit=partial(self._report_exit, self.jobs[child.launch.name]))
        self.supervisor.take_over(state.children)

    def close(self) -> None:
        self.supervisor.close()

    def fence(self) -> None:
        self.supervisor.fence()

    def stop(self) -> None:
        """Jobs get the grace period."""
        self.supervisor.stop(self._config.grace_ms / 1000)

    def kill(self) -> None:
        self.supervisor.kill()

    def launch(self, claim: Claim) -> None:
        job = self.jobs[claim.id] = Job(claim, LogWriter(self._folder, self.files, claim.id, self._config.log_cap))
        if fault := claim.fault:
            self.order(lambda: self._report(job, Result(claim.place, claim.number, fault), has_run=False))
        elif claim.spec.subscription or claim.spec.synced:
            from qinglong.sources.subscription.job import SubscriptionJob

            SubscriptionJob(self.supervisor, self._folder, self._config, job).start(self._launch_of(job))
        # Most script folders have no packages and no stored edits.
        elif any(claim.script_folder or ()) or is_install(claim.spec.run, claim.spec.sandbox):
            from qinglong.sources.script_folder.job import ScriptFolderJob

            ScriptFolderJob(self.supervisor, self._folder, self._config, job).start(self._launch_of(job))
        else:
            self.supervisor.start(self._launch_of(job))

    def end(self, attempt_id: str, verdict: Outcome) -> None:
        if job := self.jobs.get(attempt_id):
            job.verdict = job.verdict or verdict
            self.supervisor.end(attempt_id)

    def abandoned(self) -> dict[str, dict[AttemptKey, Identity]]:
        """By dead owner, the process that led each attempt which it had running on this machine."""
        return {
            owner_id: {key: leader for name, leader in leaders.items() if (key := _key_of(name))}
            for owner_id, leaders in pidfile.abandoned(self._folder).items()
        }

    def forget_owner(self, owner_id: str) -> None:
        """Call after `end_stray` for each of its attempts."""
        # An install of packages is an owner too, and its child has the same name.
        self.order(lambda: remove_temporary_folder(self._folder, owner_id))
        self.order(lambda: pidfile.discard(self._folder, owner_id))

    def end_stray(self, key: AttemptKey, leader: Identity | None, result: Result | None) -> None:
        """End what a dead owner left running, and only then report `result`."""

        def report() -> None:
            assert result
            self._done(result._replace(written_secrets=self._clear_away(result.id)))

        self.supervisor.end_stray(_marker_of(key), leader, report if result else None)

    def _clear_away(self, attempt_id: str) -> bytes:
        """Remove the files of an attempt that was cut off. Returns the whole lines of its $QINGLONG_SECRETS."""
        written = b""
        for is_confined in (False, True):
            stem = return_file_stem(self._folder, attempt_id, is_confined)
            files = ReturnFiles((_OUTPUT, _SECRETS, _NOTIFY, _PAYLOAD), stem)
            if not is_confined:
                files.find_shared()
            secrets = files.take()[_SECRETS.variable]
            if not secrets.fault:
                written += secrets.content[: secrets.content.rfind(b"\n") + 1]
        remove_temporary_folder(self._folder, attempt_id)
        return written

    def _launch_of(self, job: Job) -> Launch:
        claim, spec = job.claim, job.claim.spec
        variables = {} if spec.sandbox else dict(self._trusted_variables)
        if zone := claim.timezone or self._config.timezone or os.environ.get("TZ"):
            variables["TZ"] = zone
        workdir = spec.workdir
        if not workdir.startswith(("/", "~")):
            workdir = os.path.normpath(os.path.join(script_folder(self._folder, claim.place.project_id), workdir))
        confinement = None
        if sandbox := spec.sandbox:
            confinement = Confinement(
                project=claim.place.project_id, read=sandbox.read, write=sandbox.write, has_network=sandbox.network
            )
        secrets_file = _SECRETS._replace(find_masks=masks_in_secrets_file) if spec.writes else _SECRETS
        given = () if claim.payload is None else (_PAYLOAD._replace(content=claim.payload),)
        return Launch(
            name=claim.id,
            argv=["/bin/sh", "-c", spec.run] if isinstance(spec.run, str) else spec.run or [],
            on_exit=partial(self._report_exit, job),
            variables=variables | claim.variables,
            workdir=workdir,
            timeout_ms=spec.timeout_ms,
            user=spec.user,
            confinement=confinement,
            masks=claim.masks,
            log=job.log,
            marker=_marker_of(AttemptKey(claim.place.run_id, claim.place.step_key, claim.attempt)),
            # Or each restart of a daemon that goes into the background would add a copy.
            ends_leftovers=not claim.takes_slot,
            files=(_OUTPUT, secrets_file, _NOTIFY, *given),
            scripts=named_scripts(spec.run or []),
        )

    def _report_exit(self, job: Job, ended: Exit) -> None:
        self._report(job, _result_of(job, ended), has_run=ended.code is not None)

    def _report(self, job: Job, result: Result, has_run: bool) -> None:
        outcome = result.outcome
        if outcome.detail:
            outcome = outcome._replace(detail=mask_text(outcome.detail, job.claim.masks))
            if not has_run and not job.log.total:
                job.log.write(f"qinglong: {outcome.detail}\n".encode())
        job.log.close()
        del self.jobs[job.claim.id]
        self._done(result._replace(outcome=outcome, may_have_log=job.log.total > 0))


def _marker_of(key: AttemptKey) -> Marker:
    """Processes that an earlier version left behind carry this too, so its names and their order must stay."""
    return Marker({"QINGLONG_RUN_ID": key.run_id, "QINGLONG_STEP": key.step_key, "QINGLONG_ATTEMPT": str(key.attempt)})


def _key_of(marker_name: str) -> AttemptKey | None:
    match = re.fullmatch(r"(\S+) (\S+) ([0-9]+)", marker_name)
    return AttemptKey(run_id=match[1], step_key=match[2], attempt=int(match[3])) if match else None


def _result_of(job: Job, ended: Exit) -> Result:
    outcome = _outcome_of(job, ended)
    output, secrets, notify = (ended.files[file.variable] for file in (_OUTPUT, _SECRETS, _NOTIFY))
    outputs: dict[str, str] = {}
    fault = output.fault or secrets.fault or notify.fault
    try:
        outputs = parse_outputs(output.content)
    except StepFault as invalid:
        fault = fault or invalid.outcome.detail
    if fault and outcome.status == AttemptStatus.SUCCEEDED:
        outcome = outcome._replace(status=AttemptStatus.FAILED, code="invalid_output", detail=fault)
    masks = job.claim.masks | masks_in_secrets_file(secrets.content) if secrets.content else job.claim.masks
    return Result(
        place=job.claim.place,
        number=job.claim.number,
        outcome=outcome,
        outputs=outputs,
        masks=masks_in_outputs(outputs, masks),
        scripts={mask_text(name, masks): digest for name, digest in ended.scripts.digests.items()},
        # Half of a cookie must not replace a whole one.
        written_secrets=b"" if secrets.fault else secrets.content,
        message=_message_of(notify.content, masks),
        ended_by_stop=ended.ended_by is EndedBy.SHUTDOWN,
        claimed_at=job.claim.claimed_at,
    )


def _message_of(content: bytes, masks: set[str]) -> str:
    if not content:
        return ""
    text = content.decode("utf-8-sig", "surrogateescape")
    return mask_text(text, masks, is_cut_short=len(content) > _NOTIFY.limit)


def _outcome_of(job: Job, ended: Exit) -> Outcome:
    if ended.ended_by is EndedBy.TIMEOUT:
        limit = exact_duration(job.claim.spec.timeout_ms or 0)
        outcome = Outcome(AttemptStatus.TIMED_OUT, "timeout", f"Its limit is {limit}.")
    elif ended.ended_by is EndedBy.REQUEST:
        outcome = job.verdict or _LOST
    elif ended.ended_by:
        outcome = _FENCED if ended.ended_by is EndedBy.FENCE else _INTERRUPTED
    elif ended.start_error:
        outcome = Outcome(AttemptStatus.FAILED, ended.start_error.code, ended.start_error.detail)
    elif ended.code:
        detail = (ended.scripts.fault or ended.refusal) if ended.code > 0 else None
        outcome = Outcome(AttemptStatus.FAILED, _failure_code(ended), detail)
    else:
        outcome = Outcome(AttemptStatus.SUCCEEDED)
    if ended.code is None:
        return outcome
    return outcome._replace(
        exit_code=ended.code if ended.code >= 0 else None,
        signal=-ended.code if ended.code < 0 else None,
        cpu_ms=ended.cpu_ms,
        peak_bytes=ended.peak_bytes,
    )


def _failure_code(ended: Exit) -> str:
    assert ended.code
    if ended.out_of_memory:
        return "out_of_memory"
    # A shell gives 128 and the signal's number when its own child is killed.
    if ended.code < 0 or ended.code == 128 + 9:
        return "killed"
    if re.search(_CANNOT_FORK, ended.last_output):
        return "out_of_pids"
    return {126: "not_executable", 127: "command_not_found"}.get(ended.code, "exit_nonzero")
