"""`make vm`: the edge bundle on Debian's own kernels, under QEMU with 128 MiB. No part of CI, as it takes long."""

import argparse
import tempfile
import time
from functools import partial
from pathlib import Path

from tests.vm import boards, debian, kernel, power
from tests.vm.images import Images


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.vm", description=__doc__)
    parser.add_argument("cache", type=Path, help="the folder that keeps Debian's packages")
    parser.add_argument("--only", choices=["pc", "arm", "mips", "fat", "power"])
    parser.add_argument("--cuts", type=int, default=100, help="on each file system (100)")
    args = parser.parse_args()
    proofs = {
        "pc": (boards.PC, kernel.prove),
        "arm": (boards.ARM, kernel.prove),
        "mips": (boards.MIPS, kernel.prove),
        "fat": (boards.PC, kernel.prove_fat),
        "power": (boards.PC, partial(power.prove, cuts=args.cuts)),
    }
    cache = args.cache.resolve() / debian.suite()
    cache.mkdir(parents=True, exist_ok=True)
    for name in [args.only] if args.only else proofs:
        board, prove = proofs[name]
        if not debian.has(board.architecture):
            print(f"{name}: not run, as Debian {debian.suite()} has no {board.architecture}.")
            continue
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            images = Images(board, cache, Path(scratch))
            print(f"{name}: Linux {images.version}, with 128 MiB.", flush=True)
            for finding in prove(images):
                print(time.strftime("%T"), finding, flush=True)


main()
