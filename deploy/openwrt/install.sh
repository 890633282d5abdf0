#!/bin/sh
# Installs or upgrades qinglong on OpenWrt, from the unpacked bundle that holds this script. Settings and data stay.
# With --no-packages it leaves opkg and apk alone, for a firmware that has Python built in.
set -eu
umask 022

here=$(dirname "$(readlink -f "$0")")
bundle=${here%/*}
home=/usr/lib/qinglong

fail() {
	echo "$1" >&2
	exit 1
}

# For the zone that the UCI option $1 names.
zone_packages() {
	region=$(uci -q get "$1" | cut -d/ -f1 | awk '{ print tolower($0) }')
	case $region in
	africa | america | asia | atlantic | europe | indian | pacific) echo "zoneinfo-$region" ;;
	australia) echo zoneinfo-australia-nz ;;
	"" | utc | etc) ;;
	*) echo zoneinfo-all ;;
	esac
}

packages() {
	# OpenWrt splits up Python's standard library. python3-urllib brings the email package, which newer feeds lack by name.
	echo python3-light python3-codecs python3-ctypes python3-openssl python3-sqlite3 python3-urllib python3-pynacl
	[ ! -d "$bundle/lib/falcon" ] || echo python3-asyncio python3-logging python3-uuid python3-xml
	echo zoneinfo-core
	{
		zone_packages 'system.@system[0].zonename'
		zone_packages qinglong.main.timezone
	} | sort -u
}

install_packages() {
	if command -v apk >/dev/null; then
		apk update
		packages | xargs apk add
	else
		opkg update
		packages | xargs opkg install
	fi
}

[ -f /etc/rc.common ] || fail "This installer is for OpenWrt. Elsewhere, move the bundle to /opt/qinglong and run its bin/qinglong."
[ -x "$bundle/bin/qinglong" ] || fail "Run the copy of this script that is in a bundle. 'make bundle' builds them."
case ${1:-} in
"") install_packages ;;
--no-packages) ;;
*) fail "Usage: $0 [--no-packages]" ;;
esac
# A bundle for another Python, or a full disk, must not cost us the one that works.
"$bundle/bin/qinglong" --version
was_disabled=
[ ! -x /etc/init.d/qinglong ] || /etc/init.d/qinglong enabled || was_disabled=1
if [ "$bundle" != "$home" ]; then
	rm -rf "$home.new"
	cp -R "$bundle" "$home.new" || {
		rm -rf "$home.new"
		fail "Nothing was changed."
	}
	[ ! -x /etc/init.d/qinglong ] || /etc/init.d/qinglong stop
	rm -rf "$home"
	mv "$home.new" "$home"
fi

files=$home/openwrt/files
ln -sf "$home/bin/qinglong" /usr/bin/qinglong
mkdir -p /lib/upgrade
for file in etc/init.d/qinglong lib/upgrade/qinglong.sh; do
	cp "$files/$file" "/$file"
done
# Earlier versions listed their files there. The hook now adds them, after the router's own.
rm -f /lib/upgrade/keep.d/qinglong
[ -f /etc/config/qinglong ] || cp "$files/etc/config/qinglong" /etc/config/

if [ -n "$was_disabled" ]; then
	echo "Installed. The service stays off, as it was disabled. To start it: service qinglong enable; service qinglong start"
	[ ! -f /etc/qinglong/sysupgrade.tar.gz ] || echo "Its tasks and secrets come back from the snapshot when it starts."
	exit
fi
/etc/init.d/qinglong enable
/etc/init.d/qinglong start
echo "Installed. 'qinglong health' says whether it is serving, and 'logread -e qinglong' shows its log."
