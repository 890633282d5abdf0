"""The operations that have a route, by name."""

from qinglong.operations.operation import routed
from qinglong.operations.reads import access as access_reads
from qinglong.operations.reads import alerts as alert_reads
from qinglong.operations.reads import changes
from qinglong.operations.reads import packages as package_reads
from qinglong.operations.reads import runs as run_reads
from qinglong.operations.reads import scripts as script_reads
from qinglong.operations.reads import secrets as secret_reads
from qinglong.operations.reads import status as status_reads
from qinglong.operations.reads import subscriptions as subscription_reads
from qinglong.operations.reads import tasks as task_reads
from qinglong.operations.writes import access, alerts, packages, runs, scripts, secrets, subscriptions, tasks

READS = routed(
    run_reads,
    status_reads,
    changes,
    task_reads,
    secret_reads,
    script_reads,
    alert_reads,
    access_reads,
    package_reads,
    subscription_reads,
)
WRITES = routed(runs, tasks, secrets, scripts, alerts, packages, access, subscriptions)
