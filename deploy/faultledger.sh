#!/bin/sh
# `make install` puts this on the PATH. It points root's commands at the service that systemd runs.
[ "$(id -u)" = 0 ] && export FAULTLEDGER_DATA_DIR="${FAULTLEDGER_DATA_DIR:-/var/lib/faultledger}"
exec /opt/faultledger/bin/faultledger "$@"
