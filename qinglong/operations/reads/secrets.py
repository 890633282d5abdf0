"""Secrets, without their values."""

from qinglong.operations.operation import PROJECT, Operation, projected
from qinglong.projection import secrets

LIST = Operation(
    name="secret.list",
    summary="List the names of the project's secrets.",
    permission="secret.manage",
    handler=projected(secrets.list_secrets),
    path=f"{PROJECT}/secrets",
    route="secret_list",
    output=secrets.SECRET_PAGE,
    query=secrets.SECRET_QUERY,
)
