"""Rules for the values that reach a job as variables."""

import re
from collections.abc import Iterator, Mapping

from qinglong.model.errors import InputError
from qinglong.model.limits import VARIABLE_BYTES
from qinglong.model.shapes import VARIABLE

RESERVED = (
    "QINGLONG_RUN_ID", "QINGLONG_STEP", "QINGLONG_ATTEMPT", "QINGLONG_OUTPUT", "QINGLONG_ITEM", "QINGLONG_SECRETS",
    "QINGLONG_NOTIFY", "QINGLONG_PAYLOAD",
)  # fmt: skip
LABEL_LENGTH = 64

# Variables that choose which programs, libraries, start-up files or helper commands run.
_LOADING = r"""(?x)
    (LD|DYLD|GLIBC|MALLOC|BASH|XDG|QINGLONG)_.* | BASHOPTS | SHELLOPTS | ENV | IFS | PS[0-4] | PROMPT_COMMAND | ZDOTDIR
    | (CD|F|LOC|NLS|CLASS|GO|C|GCONV_|LIBRARY_|PKG_CONFIG_)?PATH | HOME | SHELL | TMPDIR | TERMINFO(_DIRS)?
    | (MAN|SYSTEMD_)?PAGER | (SUDO_|SYSTEMD_)?EDITOR | VISUAL | BROWSER | LESS(OPEN|CLOSE)? | (SSH|SUDO)_ASKPASS.*
    | PYTHON.* | (PIP|PIPX|UV|PYENV|CONDA)_.* | VIRTUAL_ENV | (NODE|NVM|BUN|DENO|TS_NODE|COREPACK|YARN|PNPM)_.*
    | (?i:npm_config_.*) | PERL.* | RUBY.* | (GEM|BUNDLE|LUA)_.* | PHPRC | PHP_INI_SCAN_DIR | TCL(LIBPATH|_LIBRARY)
    | (_|JDK_)?JAVA_.* | (MAVEN|GRADLE)_OPTS | (DOTNET|CORECLR|CARGO|RUSTUP)_.* | RUSTC.* | RUSTFLAGS | R_PROFILE.*
    | GO(ROOT|FLAGS|ENV|TOOLCHAIN) | CC | CXX | (C|CXX|CPP|LD|MAKE|GNUMAKE)FLAGS | MAKEFILES | AWK(LIB)?PATH
    | (GIT|OPENSSL)_.* | CURL_HOME | (SYSTEM_)?WGETRC | GNUPGHOME | PSQLRC | KUBECONFIG | KRB5_CONFIG | APT_CONFIG
    | DOCKER_(CONFIG|HOST) | TAR_OPTIONS | ZIPOPT | (RSYNC|BORG|CVS)_RSH | RSYNC_CONNECT_PROG | BORG_PASSCOMMAND
    | (RESTIC|RCLONE)_PASSWORD_COMMAND | RCLONE_CONFIG | (AWS_CONFIG|ANSIBLE_CONFIG)(_FILE)?
    | QL_(DATA_)?DIR | SSLKEYLOGFILE | SSL_CERT_(FILE|DIR) | (CURL|REQUESTS|AWS)_CA_BUNDLE
"""
# The families above also hold names for plain data, such as GIT_TOKEN or GIT_SHA, and a few harmless switches.
_HARMLESS = r"""(?x)
    (?!LD_).*_(TOKEN|KEY|SECRET|PASSWORD|PASS|COOKIE|USER|USERNAME|EMAIL|NAME|ID|SHA|COMMIT|BRANCH|TAG)
    | QINGLONG_ITEM | NODE_ENV | PYTHON(UNBUFFERED|IOENCODING|UTF8|DONTWRITEBYTECODE)
"""

_NUMBER = "[1-9][0-9]{0,5}|max"
# All that reads as an item's number or as a range, also where it is mistyped. Longer digits are a phone number.
_LIKE_NUMBERS = r"(?i)(?:[0-9]{1,6}+(?![0-9])|max|[-~ ])*+"


def check_text(value: str, what: str) -> None:
    if "\0" in value or re.search("[\ud800-\udfff]", value):
        raise InputError(f"{what} must be UTF-8 text with no NUL character.")


def check_name(name: str) -> None:
    VARIABLE.check(name, f"The name {name[:40]!r}")
    if name in RESERVED:
        raise InputError(f"{name} is set by qinglong itself. Choose another name.")


def check_size(name: str, value: str) -> None:
    check_value_bytes(name, len(value.encode(errors="surrogateescape")))


def check_value_bytes(name: str, value_bytes: int) -> None:
    size = len(f"{name}=\0") + value_bytes
    if size > VARIABLE_BYTES:
        raise InputError(
            f"{name} takes {size:,} bytes with its name; Linux allows {VARIABLE_BYTES:,} (128 KiB) for one variable. "
            "Put the value in a file and pass its path."
        )


def check_variable(name: str, value: str) -> None:
    check_name(name)
    check_text(value, f"The value of {name}")
    check_size(name, value)


def changes_loading(name: str) -> bool:
    """Whether the variable can make a program load or run other code."""
    return bool(re.fullmatch(_LOADING, name)) and not re.fullmatch(_HARMLESS, name)


def is_pattern(name: str) -> bool:
    return "*" in name


def matches(pattern: str, name: str) -> bool:
    """A plain name matches only itself."""
    if not is_pattern(pattern):
        return pattern == name
    from fnmatch import fnmatchcase

    return fnmatchcase(name, pattern)


def check_label(label: str) -> None:
    if len(label) > LABEL_LENGTH or not label.isprintable() or "," in label:
        raise InputError(f"A label is up to {LABEL_LENGTH} printable characters, with no comma.")
    if re.fullmatch(_LIKE_NUMBERS, label):
        raise InputError(f"The label {label!r} would read as an item's number. Give it a letter.")


def parse_pick(selector: str) -> list[str]:
    """The terms of "1 3-5 work 7-max", in lower case."""
    terms = re.sub(" ?([-~]) ?", r"\1", " ".join(selector.casefold().replace(",", " ").split())).split(" ")
    for term in terms:
        if re.fullmatch(_LIKE_NUMBERS, term) and not _range_ends(term):
            raise InputError(
                f'{selector[:40]!r} picks no items. They count from 1: write "2", "1-3", "1 4-max" or a label.'
            )
    return terms


def _range_ends(term: str) -> tuple[str, str] | None:
    match = re.fullmatch(f"({_NUMBER})(?:[-~]({_NUMBER}))?", term)
    return (match[1], match[2] or match[1]) if match else None


def pick_numbers(selector: str, labels: Mapping[int, str | None], last_number: int) -> list[int]:
    """The picked items, each once, in the order picked. `labels` has a key for each item that there is.

    A range passes over deleted items. Raises IndexError with the number or label of an item that is not there.
    """
    by_label = {label.casefold(): number for number, label in labels.items() if label}

    def numbers(term: str) -> Iterator[int]:
        if term in by_label:
            yield by_label[term]
        elif term == "max" and labels:
            yield max(labels)
        elif ends := _range_ends(term):
            first, last = (max(last_number, 1) if end == "max" else int(end) for end in ends)
            if max(first, last) > last_number or (term.isdecimal() and first not in labels):
                raise IndexError(max(first, last))
            step = 1 if first <= last else -1
            yield from filter(labels.__contains__, range(first, last + step, step))
        else:
            raise IndexError(term)

    # A label that holds a space stands alone between commas.
    groups = filter(None, (group.strip().casefold() for group in selector.split(",")))
    terms = dict.fromkeys(term for group in groups for term in ([group] if group in by_label else parse_pick(group)))
    return list(dict.fromkeys(number for term in terms for number in numbers(term)))


def pick_positions(selector: str, count: int) -> list[int]:
    """For items that have only their places, counted from 1."""
    return pick_numbers(selector, dict.fromkeys(range(1, count + 1)), count)
