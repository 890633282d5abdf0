# shellcheck shell=dash
# sysupgrade sources this, and calls each function in sysupgrade_init_conffiles with the list of files to keep.
# We use no file in keep.d: -c ignores those, and they would be sorted in among the router's own.

QINGLONG_SNAPSHOT=/etc/qinglong/sysupgrade.tar.gz
QINGLONG_PROGRAM="/etc/init.d/qinglong /etc/rc.d/K10qinglong /etc/rc.d/S99qinglong /lib/upgrade/qinglong.sh
	/usr/bin/qinglong /usr/lib/qinglong/"

qinglong_device() {
	df -P "$1" 2>/dev/null | awk 'NR == 2 { print $1 }'
}

# df names the same flash in one way under /, and in another under /overlay.
qinglong_is_on_flash() {
	local device
	device=$(qinglong_device "$data")
	[ "$device" = "$(qinglong_device /etc)" ] || [ "$device" = "$(qinglong_device /overlay)" ]
}

# Without a link that leads to another disk, the service would not find its store there.
qinglong_links_to_data() {
	local path="$data"
	while [ "$path" != "${path%/*}" ]; do
		[ ! -L "$path" ] || printf '%s\n' "$path"
		path=${path%/*}
	done
}

# LuCI does not show what sysupgrade prints, so it goes to the log too.
qinglong_stop() {
	rm -f "$ours" "$ours.all"
	logger -s -t qinglong -p daemon.err "sysupgrade stopped, because $1"
	echo "To go on without qinglong, copy a 'qinglong backup' off the router and remove /lib/upgrade/qinglong.sh." >&2
	exit 1
}

# A live database that is copied file by file can tear. So we hand over a snapshot, which the init script restores.
qinglong_snapshot() {
	# When sysupgrade exits, its archive holds the snapshot. One left here would go stale, and be restored some day.
	trap 'rm -f "$QINGLONG_SNAPSHOT"' EXIT
	# Standard output may be the archive itself.
	/usr/bin/qinglong backup --data "$data" --without-history "$QINGLONG_SNAPSHOT" >&2 ||
		qinglong_stop "the store in $data would be lost."
	# Keeping this file brings the folder back, for which the service would otherwise wait.
	: >>"$data/.qinglong-keep"
}

# Leaves the router's own files in the list $1, and moves ours to $ours. With -c or -o, sysupgrade has listed some.
qinglong_part_files() {
	# shellcheck disable=SC2086 # It is a list of paths.
	find $QINGLONG_PROGRAM /etc/qinglong/ \( -type f -o -type l \) >>"$ours.all" 2>/dev/null
	: >"$ours"
	DATA=$data OURS=$ours awk '
		function within(prefix) { return index($0, prefix) == 1 }
		BEGIN { data = ENVIRON["DATA"] "/" }
		seen[$0]++ || $0 == "/etc/qinglong/backup.tar.gz" || $0 == data "reserve" { next }
		within(data "qinglong.db") || within(data "logs/") || within(data "run/") { next }
		FILENAME == ARGV[1] || within(data) {
			print >ENVIRON["OURS"]
			next
		}
		{ print }
	' "$ours.all" "$1" >"$1.own" && mv "$1.own" "$1"
}

# A backup may be unpacked over a later version, and the two would be mixed.
qinglong_leave_out_program() {
	# shellcheck disable=SC2086 # It is a list of paths.
	printf '%s\n' $QINGLONG_PROGRAM | grep -v -F -f - "$ours" >"$ours.all"
	mv "$ours.all" "$ours"
}

# On x86 and others, the archive is copied onto a boot partition of 16 MiB, and nothing checks that it fitted.
qinglong_check_size() {
	local limit size
	limit=$(uci -q get qinglong.main.sysupgrade_kib) || limit=3072
	size=$(($(tr '\n' '\0' <"$ours" | xargs -0 tar czf - 2>/dev/null | wc -c) / 1024))
	[ "$size" != 0 ] || qinglong_stop "qinglong's files could not be measured."
	[ "$size" -le "$limit" ] || qinglong_stop "qinglong's files take $size KiB, and more than $limit could cost \
the router its own settings. Move large scripts, or the store, to another disk. If the new firmware has the room, \
raise qinglong.main.sysupgrade_kib."
}

qinglong_keep() {
	local data ours=/tmp/qinglong.conffiles
	data=$(uci -q get qinglong.main.data) || data=/srv/qinglong
	data=${data%/}
	: >"$ours.all"
	if [ "${CONF_BACKUP_LIST:-0}" = 0 ] && [ -f "$data/qinglong.db" ]; then
		[ ! -f "$QINGLONG_SNAPSHOT" ] ||
			qinglong_stop "$QINGLONG_SNAPSHOT has not been restored yet. Run 'service qinglong restart', or remove that file."
		# A store on another disk needs none.
		if qinglong_is_on_flash; then
			qinglong_snapshot
		fi
	fi
	if [ -f "$QINGLONG_SNAPSHOT" ]; then
		find "$data/" -maxdepth 1 \( -name .qinglong-keep -o -name 'mcp-*' \) >>"$ours.all"
	else
		qinglong_links_to_data >>"$ours.all"
	fi
	qinglong_part_files "$1" || qinglong_stop "the list of files to keep could not be written."
	if [ -n "${CONF_BACKUP:-}" ] || [ "${CONF_BACKUP_LIST:-0}" != 0 ]; then
		# A backup is only downloaded, so it may have any size.
		qinglong_leave_out_program
	else
		qinglong_check_size
	fi
	# Ours come last, so that an archive that is cut short loses them first.
	cat "$ours" >>"$1"
	rm -f "$ours" "$ours.all"
}

sysupgrade_init_conffiles="${sysupgrade_init_conffiles:-} qinglong_keep"
