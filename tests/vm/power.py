"""Cut the power under load, and hold the store against what the guest had told the outside world.

A cut halts the CPU and kills QEMU. That loses all that the guest's kernel had not yet given to the device. What the
device had been given stays, flushed or not, so this does not show what a disk's own cache or a weak flash cell can do.
"""

import os
import random
import shlex
import subprocess
import time
from collections import Counter
from contextlib import contextmanager
from itertools import groupby

from tests.vm.machine import Machine

_NOTE = 'echo "began $QINGLONG_RUN_ID $QINGLONG_STEP $QINGLONG_ATTEMPT" >/dev/ttyS1'
_TASKS = f"""
[tasks.tick]
schedule = "* * * * * *"
timezone = "UTC"
overlap = "allow"
run = '{_NOTE}'

[tasks.plain]
overlap = "allow"
run = '{_NOTE}; echo output'

[tasks.flow]
overlap = "allow"
retries = 63
retry_delay = "1ms"
steps.first.run = '{_NOTE}; echo ITEM=a >>"$QINGLONG_OUTPUT"'
steps.second = {{needs = ["first"], run = '{_NOTE}; test "$ITEM" = a'}}
"""
_CUTS_BETWEEN_CHECKS = 20
_CHIP_PAGES = 256 * 64


def save_booted_machine(images):
    """Boots up to just before the store's disk is first read. Returns the state, and where the NAND's bitmap is."""
    state = images.root.with_name("booted")
    with Machine(images) as machine:
        all_programmed = b"\xff" * (_CHIP_PAGES // 8) + b"\0"
        candidates = machine.call("make_chip")
        (bitmap,) = (at for at in candidates if machine.read_memory(at, len(all_programmed)) == all_programmed)
        machine.call("preload")
        machine.save(state)
    return state, bitmap


class Ext4:
    name = "ext4"

    def __init__(self, images):
        self._disk = images.disk
        images.format_disk("ext4")

    def mount(self, machine):
        machine.call("mount_ext4")

    def after_halt(self, machine):
        pass

    def check(self):
        done = subprocess.run(["e2fsck", "-fn", self._disk], capture_output=True, text=True)
        assert done.returncode == 0, done.stdout


class Ubifs:
    name = "UBIFS"

    def __init__(self, bitmap):
        self._bitmap, self._is_new = bitmap, True
        self._erased = [(first, 64) for first in range(0, _CHIP_PAGES, 64)]

    def mount(self, machine):
        machine.call("mount_ubifs", self._erased, self._is_new)
        self._is_new = False

    def after_halt(self, machine):
        """An erase shows only in nandsim's bitmap, so that is carried over to the next machine."""
        bits = int.from_bytes(machine.read_memory(self._bitmap, _CHIP_PAGES // 8), "little")
        runs = groupby(range(_CHIP_PAGES), lambda page: bits >> page & 1)
        erased = [list(pages) for is_programmed, pages in runs if not is_programmed]
        self._erased = [(pages[0], len(pages)) for pages in erased]

    def check(self):
        """UBIFS has no checker but its own mount."""


class Trial:
    """One store, through many machines."""

    def __init__(self, images, state, medium):
        self._images, self._state, self._medium = images, state, medium
        self._dice, self._clock = random.Random(1), time.time()
        self._boot_ids, self._lines = set(), []
        with self._machine() as machine:
            machine.run(f"printf %s {shlex.quote(_TASKS)} >/tmp/tasks.toml && qinglong apply /tmp/tasks.toml")
            self._token = machine.run("qinglong token create --role operator 2>/dev/null")
            machine.run("busybox umount /mnt/store")

    @contextmanager
    def _machine(self):
        """Leaving cuts its power."""
        with Machine(self._images, saved=self._state) as machine:
            boot_id = machine.call("wake", self._clock, os.urandom(32).hex())
            assert boot_id not in self._boot_ids
            self._boot_ids.add(boot_id)
            woke = time.monotonic()
            self._medium.mount(machine)
            yield machine
            machine.halt()
            self._medium.after_halt(machine)
        self._lines += machine.lines
        # A router has no clock that runs while it is off. Going back invites the same slots again.
        self._clock += time.monotonic() - woke + self._dice.choice((-8, -4, 0, 30))

    def cut_under_load(self, is_synced=True):
        with self._machine() as machine:
            machine.call("serve", is_synced)
            machine.order("load", self._token, len(self._boot_ids))
            for _ in range(self._dice.randint(2, 6)):
                machine.expect("accepted")
            # Half of the cuts follow an answer at once, when a commit that was not synced would be most at risk.
            time.sleep(self._dice.choice((0, self._dice.uniform(0, 0.8))))

    def cut_in_recovery(self):
        with self._machine() as machine:
            machine.call("serve")
            time.sleep(self._dice.uniform(0, 1.5))

    def _told(self, word):
        return [line.split()[1:] for line in self._lines if line.startswith(f"{word} ")]

    def count_lost_runs(self):
        with self._machine() as machine:
            stored = {run_id for run_id, *_ in machine.call("read_store")["runs"]}
        return sum(run_id not in stored for (run_id,) in self._told("accepted"))

    def check(self):
        """Lets one machine finish the work. Returns what there was, in words."""
        with self._machine() as machine:
            machine.call("serve")
            assert machine.call("finish") == 0
            store = machine.call("read_store")
            machine.run("busybox umount /mnt/store")
        self._medium.check()
        assert store["integrity"] == ["ok"], store["integrity"]
        faults = [line for line in self._lines if "Traceback" in line or "Unexpected" in line]
        assert not faults, faults

        runs = {run_id: (task, status) for run_id, task, status, _ in store["runs"]}
        accepted = [run_id for (run_id,) in self._told("accepted")]
        assert set(accepted) <= runs.keys(), "an accepted run was lost"
        assert all(status == "succeeded" for task, status in runs.values() if task == "flow"), "a workflow failed"
        # Jobs tell of their own start, so a firing that the store forgot and made again would show here.
        began = Counter((run_id, step, int(attempt)) for run_id, step, attempt in self._told("began"))
        attempts = {(run_id, step, attempt): status for run_id, step, attempt, status in store["attempts"]}
        assert began.keys() <= attempts.keys(), "a job ran, and the store does not know"
        assert max(began.values()) == 1, "an attempt was started twice"
        assert set(attempts.values()) <= {"succeeded", "lost"}, set(attempts.values())
        slots = [slot for _, task, _, slot in store["runs"] if task == "tick"]
        assert slots and len(set(slots)) == len(slots), "a slot fired twice"
        lost = sum(status == "lost" for status in attempts.values())
        return f"{len(accepted)} accepted runs, {len(slots)} slots, {len(began)} jobs, {lost} attempts cut short"


def prove(images, cuts):
    state, bitmap = save_booted_machine(images)
    for new_medium in (lambda: Ext4(images), lambda: Ubifs(bitmap)):
        control = Trial(images, state, medium := new_medium())
        control.cut_under_load(is_synced=False)
        lost = control.count_lost_runs()
        assert lost, "With fsync switched off, a cut lost nothing. So these cuts would prove nothing."
        yield f"{medium.name}: with fsync switched off, one cut lost {lost} accepted runs, as it should."

        trial = Trial(images, state, new_medium())
        for done in range(1, cuts + 1):
            if done % 5 == 4:
                trial.cut_in_recovery()
            else:
                trial.cut_under_load()
            if done % _CUTS_BETWEEN_CHECKS == 0 or done == cuts:
                yield f"{medium.name}: {done} cuts. Nothing lost, no slot twice, integrity ok ({trial.check()})."
