"""Secrets, without their values."""

from qinglong.operations.operation import PROJECT, RUN, TASK, Call, Operation, projected, status_reply
from qinglong.model.shapes import BOOLEAN, EMPTY, ID, NEW_ID, TIME, Choice, Integer, Json, ListOf, Record, Shape, Table, Text, Word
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
