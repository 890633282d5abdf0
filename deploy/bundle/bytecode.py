"""Replace every .py file under a folder with a compressed .pyc of only what runs. Tracebacks keep files and lines.

Run it with -X no_debug_ranges, which drops column numbers and can only be chosen as Python starts.
"""

import ast
import marshal
import sys
import zlib
from importlib.util import MAGIC_NUMBER
from pathlib import Path
from types import CodeType


def drop_signature_types(tree: ast.Module) -> ast.Module:
    """The annotations of a class's fields stay: NamedTuple and dataclasses read them."""
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            node.returns = None
        elif isinstance(node, ast.arg):
            node.annotation = None
    return tree


def compressed(code: CodeType) -> CodeType:
    """A module that unpacks the real one as it is imported. Unlike a zip archive, this keeps no index in memory."""
    packed = zlib.compress(marshal.dumps(code), 9)
    source = f'exec(__import__("marshal").loads(__import__("zlib").decompress({packed!r})))'
    return min(code, compile(source, code.co_filename, "exec"), key=lambda each: len(marshal.dumps(each)))


def replace_sources(folder: Path) -> None:
    for source in sorted(folder.rglob("*.py")):
        tree = drop_signature_types(ast.parse(source.read_bytes()))
        code = compressed(compile(tree, str(source.relative_to(folder)), "exec", optimize=2))
        # The rest of the header describes the source, and is not read when there is none.
        source.with_suffix(".pyc").write_bytes(MAGIC_NUMBER + bytes(12) + marshal.dumps(code))
        source.unlink()


if __name__ == "__main__":
    replace_sources(Path(sys.argv[1]))
