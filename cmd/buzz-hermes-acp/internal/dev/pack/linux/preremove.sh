#!/bin/sh
# Stops and disables the service if it runs this package's program. Settings, keys and state stay.
set -e
unit=buzz-hermes-acp.service
# For a removal, dpkg passes "remove" and rpm passes 0. Anything else is an upgrade.
[ "$1" = remove ] || [ "$1" = 0 ] || exit 0
[ -d /run/systemd/system ] || exit 0
case $(systemctl show --property ExecStart $unit) in
*"path=/usr/bin/buzz-hermes-acp "*) systemctl disable --now $unit || true ;;
esac
