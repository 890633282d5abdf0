"""Replace every .py file under a folder with a .pyc that holds only what runs. Tracebacks keep their files and lines.

Run it with -X no_debug_ranges, which drops column numbers and can only be chosen as Python starts.
"""

import ast
import marshal
import sys
from importlib.util import MAGIC_NUMBER
from pathlib import Path


def drop_signature_types(tree: ast.Module) -> ast.Module:
    """The annotations of a class's fields stay: NamedTuple and dataclasses read them."""
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            node.returns = None
        elif isinstance(node, ast.arg):
            node.annotation = None
    return tree


def replace_sources(folder: Path) -> None:
    for source in sorted(folder.rglob("*.py")):
        tree = drop_signature_types(ast.parse(source.read_bytes()))
        code = compile(tree, str(source.relative_to(folder)), "exec", optimize=2)
        # The rest of the header describes the source, and is not read when there is none.
        source.with_suffix(".pyc").write_bytes(MAGIC_NUMBER + bytes(12) + marshal.dumps(code))
        source.unlink()


if __name__ == "__main__":
    replace_sources(Path(sys.argv[1]))
