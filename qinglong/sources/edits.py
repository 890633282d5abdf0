"""Carry a user's edits of a task over to the source's new version of it."""

from qinglong.model.shapes import Json


def with_edits(old: Json, edited: Json, new: Json) -> Json:
    """`new`, but each key in which `edited` differs from `old` is as the user left it. Tables merge key by key."""
    merged = {}
    for key in new | edited:
        before, own, offered = old.get(key), edited.get(key), new.get(key)
        if own == before:
            value = offered
        elif isinstance(before, dict) and isinstance(own, dict) and isinstance(offered, dict):
            value = with_edits(before, own, offered)
        else:
            value = own
        if value is not None:
            merged[key] = value
    return merged
