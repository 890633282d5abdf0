"""The places that alerts go to."""

from qinglong.operations.operation import PROJECT, Operation, projected
from qinglong.projection import alerts

LIST = Operation(
    name="alert.list",
    summary="List the places that alerts go to, with each one's last delivery and what has not reached it.",
    permission="secret.manage",
    handler=projected(alerts.list_receivers),
    path=f"{PROJECT}/alerts",
    route="alert_list",
    output=alerts.RECEIVER_PAGE,
    query=alerts.RECEIVER_QUERY,
)
