import argparse
import shutil
import tempfile
from pathlib import Path

from deploy.bundle import ARTIFACTS, build, pack

parser = argparse.ArgumentParser(prog="python -m deploy.bundle", description="Build the bundles for this Python.")
parser.add_argument("folder", type=Path, help="where to put them")
parser.add_argument("--unpacked", action="store_true", help="write a folder for each, in place of an archive")
args = parser.parse_args()

args.folder.mkdir(parents=True, exist_ok=True)
with tempfile.TemporaryDirectory() as scratch:
    for artifact in ARTIFACTS:
        built = build(artifact, Path(scratch, artifact))
        print(shutil.copytree(built, args.folder / artifact) if args.unpacked else pack(artifact, built, args.folder))
