#!/bin/sh
# Has systemd forget the unit. Even a purge deletes nothing, since a key cannot be made again.
set -e
[ -d /run/systemd/system ] || exit 0
systemctl daemon-reload || true
