"""Just enough of the shell's grammar to read a command without running it."""

import re
from collections.abc import Iterator

_QUOTED = r"""'[^']*'|"(?:[^"\\]|\\.)*"|\\."""
_TOKEN = re.compile(
    rf"""[ \t]+|\\\n|\#[^\n]*
    |(?P<heredoc>(?<!<)<<-?[ \t]*['"\\]?(?P<end>[A-Za-z_]\w*)['"]?(?:.*?\n\t*(?P=end)(?=\n|\Z)|.*))
    |(?P<operator>[0-9]?[<>]+&?|&>+|&&|\|\||[;&|()\n])
    |(?P<word>(?:{_QUOTED}|`[^`]*`|\$\([^()]*\)|[^ \t\n'"\\`;&|<>()])+)
    |(?P<unclosed>.+)""",
    re.DOTALL | re.VERBOSE,
)
_EXPANSION = r"`|\$[\w{(@*#?!$-]"


def tokens(text: str) -> Iterator[tuple[str, str, int]]:
    """Kind, text and line number of each word, operator, heredoc or unclosed quotation. Comments are left out."""
    line = 1
    for match in _TOKEN.finditer(text):
        if match.lastgroup:
            yield match.lastgroup, match[0], line
        line += match[0].count("\n")


def literal(word: str, patterns: bool = True) -> str | None:
    """The word without its quotes, or None if the shell would expand it. An assignment expands no `patterns`."""
    bare = re.sub(_QUOTED, "'", word, flags=re.DOTALL)
    if re.search(rf"{_EXPANSION}|\$'|(?:^|:)~", bare) or (patterns and re.search(r"[*?\[{]", bare)):
        return None
    pieces = []
    for quoted, piece in re.findall(f"({_QUOTED})|(.)", word, re.DOTALL):
        if quoted.startswith('"'):
            if re.search(_EXPANSION, re.sub(r"\\.", " ", quoted)):
                return None
            piece = re.sub(r'\\([$`"\\])|\\\n', r"\1", quoted[1:-1])
        elif quoted:
            piece = quoted[1:-1] if quoted[0] == "'" else quoted[1].strip("\n")
        pieces.append(piece)
    return "".join(pieces)
