"""The console and the server show a job's output by one rule."""

import random

from qinglong.model.screen import shown
from tests.model.test_screen import CASES

# Gives what the console shows of each output, when its bytes arrive all at once and when they arrive one by one.
_SHOW = """async (outputs) => {
    const { LogText } = await import(new URL("parts/log-text.js", document.querySelector("script[src]").src));
    const show = (pieces) => {
        const text = new LogText();
        return pieces.map((piece) => text.add(Uint8Array.from(piece))).join("") + text.unfinished;
    };
    return outputs.map((bytes) => [show([bytes]), show(bytes.map((byte) => [byte]))]);
}"""
_PIECES = [
    *("a", "long text", "完", "😀", "é", " ", "\t", "\n", "\n", "\r", "\r\n", "\b", "\0", "\x1b[31m", "\x1b]0;t\x07"),
    *(f"\x1b[{number}{letter}" for letter in "ABCDEFGJK" for number in ("", 1, 2, 150)),
]


def test_the_console_agrees_with_the_server(open_tab):
    chance = random.Random(11)
    outputs = [case[1] for case in CASES] + ["".join(chance.choices(_PIECES, k=24)) for _ in range(300)]
    results = open_tab().page.evaluate(_SHOW, [list(output.encode()) for output in outputs])
    for output, result in zip(outputs, results, strict=True):
        assert result == [shown(output)] * 2, ascii(output)
