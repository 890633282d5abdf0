"""Small Python and Node packages as local files, and settings that keep pip and npm away from any registry."""

import io
import json
import tarfile
import zipfile


def make_wheel(folder, name, version):
    """Its module has VERSION."""
    folder.mkdir(parents=True, exist_ok=True)
    path, info = folder / f"{name}-{version}-py3-none-any.whl", f"{name}-{version}.dist-info"
    with zipfile.ZipFile(path, "w") as wheel:
        wheel.writestr(f"{name}.py", f"VERSION = {version!r}\n")
        wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{info}/RECORD", "")
    return path


def make_npm_package(folder, name, version, postinstall=None):
    """Its module exports the version."""
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{name}-{version}.tgz"
    manifest = {"name": name, "version": version, "scripts": {"postinstall": postinstall} if postinstall else {}}
    files = {"package.json": json.dumps(manifest), "index.js": f"module.exports = {version!r}"}
    with tarfile.open(path, "w:gz") as archive:
        for file_name, text in files.items():
            member = tarfile.TarInfo(f"package/{file_name}")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    return path


def use_local_packages(site, folder):
    """For the site's processes: pip looks only in `folder`, and npm asks no registry."""
    folder.mkdir(parents=True, exist_ok=True)
    site.env |= {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(folder), "npm_config_offline": "true"}
    return folder
