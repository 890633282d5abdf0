"""The kernel, the initramfs and the disks of the virtual machine."""

import shutil
import subprocess
from pathlib import Path

from deploy.bundle import build
from tests.vm import debian
from tests.vm.boards import PC

HERE = Path(__file__).parent
_PACKAGES = ("python3", "python3-nacl", "tzdata", "dash", "coreutils", "util-linux", "mtd-utils")
_MODULES = {
    "boot": ("virtio_pci", "virtio_blk", "crc32c_generic", "ext4"),
    "flash": ("deflate", "zstd", "lzo", "ubifs", "nandsim"),
    "fat": ("nls_cp437", "nls_ascii", "nls_utf8", "vfat", "exfat"),
}
_INIT = """#!/busybox sh
for module in /modules/*; do /busybox insmod $module; done
/busybox mount -t devtmpfs dev /dev
/busybox mount -t ext4 -o ro /dev/vda /root
/busybox mount --move /dev /root/dev
exec /busybox switch_root /root /bin/sh /opt/init
"""
_SECOND_INIT = """export PATH=/usr/bin:/bin:/usr/sbin:/sbin:/opt/qinglong/bin QINGLONG_DATA=/mnt/store/data
busybox mount -t proc proc /proc
busybox mount -t sysfs sys /sys
busybox mount -t cgroup2 cgroup /sys/fs/cgroup
for folder in /tmp /mnt; do busybox mount -t tmpfs -o mode=755 tmpfs $folder; done
mkdir /mnt/store /mnt/chip
busybox ip link set lo up
stty -F /dev/{port} raw -echo clocal
python3 /opt/guest.py </dev/{port} >/dev/{port} 2>&1
"""


class Images:
    def __init__(self, board, cache, folder):
        self.board, self._folder, cpu = board, folder, board.architecture
        self._packages = debian.unpack(cache / f"kernel-{cpu}", cpu, (board.kernel_package, "busybox-static"))
        (self.kernel,) = self._packages.glob("boot/vmlinuz-*")
        self.version = self.kernel.name.removeprefix("vmlinuz-")
        self._busybox = next(self._packages.glob("**/bin/busybox"))
        subprocess.run(["depmod", "--basedir", self._packages, self.version], check=True)
        self.initramfs = self._make_initramfs()
        self.root = self._make_root(debian.unpack(cache / f"root-{cpu}", cpu, _PACKAGES))
        self.disk, self.chip = folder / "disk.img", folder / "chip.img"
        self.format_disk("ext4")
        _format(self.chip, 80, "mkfs.ext4", "-q", "-O", "^has_journal", "-b", "4096")

    def format_disk(self, kind):
        options = {"ext4": ("-q", "-b", "4096", "-E", "lazy_itable_init=0")}.get(kind, ())
        _format(self.disk, 128, f"mkfs.{kind}", *options)

    def _copy_modules(self, group, folder):
        """Named so that they sort in the order in which they must be loaded."""
        folder.mkdir(parents=True)
        command = ["modprobe", "-d", self._packages, "-S", self.version, "--show-depends", "--all", *_MODULES[group]]
        lines = subprocess.check_output(command, text=True).splitlines()
        paths = dict.fromkeys(Path(line.split()[1]) for line in lines if line.startswith("insmod"))
        for number, path in enumerate(paths):
            shutil.copy(path, folder / f"{number:02}-{path.name}")

    def _make_initramfs(self):
        tree, archive = self._folder / "initramfs", self._folder / "initramfs.cpio"
        self._copy_modules("boot", tree / "modules")
        for name in ("dev", "root"):
            (tree / name).mkdir()
        shutil.copy(self._busybox, tree)
        (tree / "init").write_text(_INIT)
        (tree / "init").chmod(0o755)
        subprocess.run(f"find . | cpio --quiet -o -H newc >'{archive}'", shell=True, cwd=tree, check=True)
        return archive

    def _make_root(self, packages):
        tree, image = self._folder / "root", self._folder / "root.img"
        subprocess.run(["cp", "-al", packages, tree], check=True)
        for name in ("dev", "proc", "sys", "tmp", "mnt", "root", "opt"):
            (tree / name).mkdir(exist_ok=True)
        for group in ("flash", "fat") if self.board is PC else ():
            self._copy_modules(group, tree / "opt/modules" / group)
        shutil.copy(self._busybox, tree / "usr/bin")
        build("edge", tree / "opt/qinglong")
        for name in ("guest.py", "probe.py"):
            shutil.copy(HERE / name, tree / "opt")
        (tree / "opt/init").write_text(_SECOND_INIT.format(port=self.board.port))
        (tree / "etc/passwd").write_text("root:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/nonexistent:/bin/sh\n")
        _format(image, 256, "mkfs.ext4", "-q", "-O", "^has_journal", "-b", "4096", "-d", tree)
        return image


def _format(image, mebibytes, *command):
    with open(image, "wb") as file:
        file.truncate(mebibytes << 20)
    subprocess.run([*command, image], check=True, stdout=subprocess.DEVNULL)
