#!/bin/sh
# Restarts the service if it is running this package's program. A first installation starts nothing.
set -e
unit=buzz-hermes-acp.service
[ -d /run/systemd/system ] || exit 0
systemctl daemon-reload || true
case $(systemctl show --property ExecStart $unit) in
*"path=/usr/bin/buzz-hermes-acp "*) systemctl try-restart $unit || true ;;
esac
