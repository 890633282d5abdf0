"""The machines that QEMU emulates for us, by Debian's name for their CPU."""

from typing import NamedTuple


class Board(NamedTuple):
    architecture: str
    kernel_package: str
    qemu: str
    #: The guest's names for the kernel's serial port and for ours, and what gives it the second.
    console: str = "ttyS0"
    port: str = "ttyS1"
    port_option: str = "-serial chardev:guest"


PC = Board("amd64", "linux-image-amd64", "qemu-system-x86_64")
ARM = Board(
    "armhf",
    "linux-image-armmp",
    "qemu-system-arm -machine virt,highmem=off",
    console="ttyAMA0",
    port="ttyS0",
    port_option="-device pci-serial,chardev=guest",
)
MIPS = Board("mipsel", "linux-image-4kc-malta", "qemu-system-mipsel -machine malta")
