"""Rows, parameters, and the few statements whose length depends on their values."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

Row = Sequence[Any]
Params = Sequence[Any]


@lru_cache(maxsize=32)
def insert_statement(into: str, width: int, count: int) -> str:
    return f"INSERT INTO {into} VALUES " + ",".join([f"({marks(width)})"] * count)


def marks(count: int) -> str:
    return ",".join("?" * count)


def among(values: Sequence[Any]) -> tuple[str, list[Any]]:
    """An IN clause in one of a few lengths: each length is a statement of its own, which the connection keeps."""
    padded = [*values, *list(values[:1]) * (-len(values) % 32)]
    return f"IN ({marks(len(padded))})", padded
