# shellcheck shell=dash
# sysupgrade sources this, and calls each function in sysupgrade_init_conffiles with the list of files to keep.
# It would copy a live database file by file, which can tear it. So we hand it a snapshot, which the init script restores.

qinglong_device() {
	df -P "$1" | awk 'NR == 2 { print $1 }'
}

qinglong_snapshot() {
	local data snapshot=/etc/qinglong/sysupgrade.tar.gz
	data=$(uci -q get qinglong.main.data) || data=/srv/qinglong
	[ "${CONF_BACKUP_LIST:-0}" = 0 ] && [ -f "$data/qinglong.db" ] || return 0
	# A store on another disk is not erased.
	[ "$(qinglong_device "$data")" = "$(qinglong_device /etc)" ] || return 0
	# Standard output may be the archive itself. Logs stay behind, as the archive has to fit in memory.
	/usr/bin/qinglong backup --data "$data" --without-logs "$snapshot" >&2 || {
		echo "Stopped, because the store in $data would be lost. To go on without it, remove /lib/upgrade/qinglong.sh." >&2
		exit 1
	}
}

# First, so that the snapshot is there when keep.d is read.
sysupgrade_init_conffiles="qinglong_snapshot ${sysupgrade_init_conffiles:-}"
