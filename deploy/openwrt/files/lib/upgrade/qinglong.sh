# shellcheck shell=dash
# sysupgrade sources this, and calls each function in sysupgrade_init_conffiles with the list of files to keep.
# It would copy a live database file by file, which can tear it. So we hand it a snapshot, which the init script restores.

qinglong_device() {
	df -P "$1" | awk 'NR == 2 { print $1 }'
}

# Sets $data, and succeeds if flashing would erase a store there. One on another disk is safe.
qinglong_at_risk() {
	data=$(uci -q get qinglong.main.data) || data=/srv/qinglong
	[ -f "$data/qinglong.db" ] && [ "$(qinglong_device "$data")" = "$(qinglong_device /etc)" ]
}

qinglong_snapshot() {
	local data snapshot=/etc/qinglong/sysupgrade.tar.gz
	[ "${CONF_BACKUP_LIST:-0}" = 0 ] && qinglong_at_risk || return 0
	# Standard output may be the archive itself. Logs stay behind, as the archive has to fit in memory.
	/usr/bin/qinglong backup --data "$data" --without-logs "$snapshot" >&2 || {
		echo "Stopped, because the store in $data would be lost. To go on without it, remove /lib/upgrade/qinglong.sh." >&2
		exit 1
	}
}

# The scripts and task files that 'qinglong import' brought are in the data folder, but in no snapshot.
qinglong_imported() {
	local data
	qinglong_at_risk && [ -d "$data/imported" ] || return 0
	find "$data/imported" \( -type f -o -type l \) >>"$1"
}

# The snapshot must be there when keep.d is read, and reading keep.d starts the list afresh.
sysupgrade_init_conffiles="qinglong_snapshot ${sysupgrade_init_conffiles:-} qinglong_imported"
