"""Which pieces of a secret must not reach a log. The work is linear in the secret's size."""

import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress

#: In bytes, for a whole secret or a whole item.
SHORTEST_MASK = 4
#: For a value inside a larger one. Short ones, such as the "1" of "v=1", stand everywhere in a log.
SHORTEST_PART = 8

# Imports turn switches into secrets too. Hiding these words would ruin a log and protect nothing.
_SWITCHES = ("true", "false", "none", "null")
_JSON_STRING = r'("(?:\\.|[^"\\\n])*+")(\s*+:)?|"(?:\\.|[^"\\\n])*+'
_URL = r"://(?:([^/?#@\s]*+)@)?[^/?#\s]*+([^?#\s]*+)"
_FEW = 64


def maskable(value: str, separator: str = "&") -> set[str]:
    """Scripts print a secret whole, an account or a line at a time, or as the values that they parse from it."""
    whole = {value, *value.split(separator), *value.split("&")}
    lines = {*value.split("\n"), *re.split("[&\n]", value)}
    whole |= {line for line in lines if "=" in line}
    whole |= {match[1].partition(":")[2] for match in re.finditer(_URL, value) if match[1]}
    parts = lines | set(_parts(value))
    if separator != "&":
        parts.update(part for item in value.split(separator) for part in _parts(item))
    masks = _long_enough(whole, SHORTEST_MASK) | _long_enough(parts, SHORTEST_PART)
    return masks | _long_enough((_percent_decoded(mask) for mask in masks if "%" in mask), SHORTEST_MASK)


def _long_enough(texts: Iterable[str], shortest: int) -> set[str]:
    return {
        form
        for text in texts
        for form in (text, text.strip())
        if len(form.encode(errors="surrogateescape")) >= shortest
        and form.strip()
        and form.strip().lower() not in _SWITCHES
    }


def _parts(text: str) -> Iterator[str]:
    """The values in JSON, URLs, cookies, query strings, headers and NAME=value lines, without their names."""
    if _is_json(text):
        for value in set(_json_values(text)):
            yield value
            yield from value.splitlines()
            yield from _plain_parts(value)
    else:
        yield from _plain_parts(text)


def _is_json(text: str) -> bool:
    return text.lstrip().startswith(("{", "[")) and '"' in text


def _json_values(text: str) -> Iterator[str]:
    """No parser is used, as the text may be several documents, or only a part of one."""
    for match in re.finditer(_JSON_STRING, text):
        if match[1] and not match[2]:
            yield match[1][1:-1]
            with suppress(ValueError):
                # An escape can stand for half a character, which no log can hold.
                yield json.loads(match[1]).encode(errors="replace").decode()
    yield from re.findall("[0-9]+", re.sub(_JSON_STRING, " ", text))


def _plain_parts(text: str) -> Iterator[str]:
    for match in re.finditer(_URL, text):
        yield from (match[1] or "").split(":")
        for segment in match[2].split("/"):
            yield from filter(_is_no_word, (segment, *segment.split(":")))
    for line in set(text.splitlines()):
        line = re.sub(r"^\s*+[\w-]++:\s", "", line)
        if not re.search("[;&]", line):
            yield _without_name(line)
        # A URL's host stays readable, since errors name it. Its query is read like any other.
        for field in set(re.split("[;&?]", re.sub(rf"(?<![\w+])[\w+]++{_URL}", ";", line))):
            yield (value := _without_name(field))
            yield from _json_values(value) if _is_json(value) else _joined_parts(value)


def _joined_parts(value: str) -> Iterator[str]:
    """People join an account's name and its password with one of these signs."""
    for piece in set(re.split(r"[#|,:]|-{3,}|@(?![\w-]++\.[a-z])", value)):
        yield _without_name(piece)
        yield from (_without_name(word) for word in piece.split() if "=" in word or _is_no_word(word))


def _without_name(field: str) -> str:
    """The "=" that pads base64 follows no name."""
    _, _, value = field.partition("=")
    return (value if value.strip("= ") else field).strip().strip("\"'")


def _is_no_word(text: str) -> bool:
    """Tells a token from the "webhooks" of a URL or the "CERTIFICATE" of a key file."""
    return len(text) >= 16 or not re.fullmatch("[A-Z]+|[A-Za-z][a-z_.-]*(?:[A-Z][a-z]+)?", text)


def _percent_decoded(text: str) -> str:
    def decode(match: re.Match[str]) -> str:
        return bytes.fromhex(match[0].replace("%", "")).decode(errors="replace")

    return re.sub("(?:%[0-9A-Fa-f]{2})+", decode, text)


def masks_in_outputs(outputs: Mapping[str, str], masks: Collection[str]) -> tuple[str, ...]:
    """What the steps that get these outputs must mask. Empty if they hold nothing of a secret."""
    if not outputs or not masks:
        return ()
    pairs = {(name, line) for name, value in outputs.items() for line in value.split("\n")}
    # A secret may be a whole NAME=value line, and then its value may be of any length.
    secret_pairs = pairs & {(name.strip(), value) for name, _, value in (mask.partition("=") for mask in masks)}
    found = {f"{name}={value}" for name, value in secret_pairs}
    found |= _long_enough((value for _, value in secret_pairs), SHORTEST_MASK)
    found |= _found_in("\n".join([*(f"{name}={line}" for name, line in pairs), *outputs.values()]), masks)
    # An output may also be only a piece of a secret.
    found |= _found_in("\0".join(masks), _long_enough((line for _, line in pairs), SHORTEST_PART))
    return tuple(sorted(found))


def _found_in(text: str, candidates: Collection[str]) -> set[str]:
    if len(candidates) > _FEW:
        # One pass over the text for their ends costs less than one search for each of them.
        ends = {each[-SHORTEST_PART:] for each in candidates}
        widths = set(map(len, ends))
        seen = ends.intersection(text[start : start + width] for width in widths for start in range(len(text)))
        candidates = [each for each in candidates if each[-SHORTEST_PART:] in seen]
    return {each for each in candidates if each in text}


def masks_in_secrets_file(content: bytes) -> set[str]:
    """For all that a job has written to $QINGLONG_SECRETS, whether or not it can be stored."""
    lines = content.decode("utf-8-sig", "surrogateescape").split("\n")
    return {mask for line in lines for mask in maskable(line.partition("=")[2] or line)}
