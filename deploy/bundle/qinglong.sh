#!/bin/sh
self=$(readlink -f "$0")
python=$(command -v python3) || {
	echo "qinglong: There is no python3 on the PATH. Install Python @PYTHON@ (on OpenWrt: ${self%/bin/*}/openwrt/install.sh)." >&2
	exit 1
}
# glibc would give each thread a heap of its own, and keep what it frees. Jobs do not inherit this.
export MALLOC_ARENA_MAX=1
exec "$python" -E -X no_debug_ranges "${self%/bin/*}/lib/start.py" "$self" "$@"
