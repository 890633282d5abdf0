"""`make vm`: the edge bundle on Debian's own kernel, under QEMU with 128 MiB. No part of CI, as it takes long."""

import argparse
import tempfile
import time
from pathlib import Path

from tests.vm import debian, kernel, power
from tests.vm.images import Images


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.vm", description=__doc__)
    parser.add_argument("cache", type=Path, help="the folder that keeps Debian's packages")
    parser.add_argument("--only", choices=["kernel", "power"])
    parser.add_argument("--cuts", type=int, default=100, help="on each file system (100)")
    args = parser.parse_args()
    cache = args.cache.resolve() / debian.suite()
    cache.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache) as scratch:
        images = Images(cache, Path(scratch))
        print(f"Linux {images.version}, with 128 MiB.", flush=True)
        proofs = {"kernel": kernel.prove(images), "power": power.prove(images, args.cuts)}
        for name in [args.only] if args.only else proofs:
            for finding in proofs[name]:
                print(time.strftime("%T"), finding, flush=True)


main()
