"""TOML as editors save it. Apart from task files, so that reading the settings loads nothing else."""

import tomllib

from qinglong.model.errors import InputError
from qinglong.model.shapes import Json


def parse_toml(content: bytes) -> Json:
    try:
        return tomllib.loads(content.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(f"line {line} is not UTF-8 text. Save the file as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"is not valid TOML: {str(error)[:300]}.") from None
