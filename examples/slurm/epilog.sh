#!/bin/sh
# Restores the GPUs that a job's wattsweep left changed, as when Slurm killed the job and its
# guard together. GPUs that a live run of another job holds are not touched.
#
# In slurm.conf:  Epilog=/etc/slurm/epilog.d/*   and copy this file there.
#
# Slurm runs this as root and without a PATH, so name an installation that only root can write to.
WATTSWEEP=${WATTSWEEP:-/usr/local/bin/wattsweep}
STATE_DIR=${WATTSWEEP_STATE_DIR:-/var/lib/wattsweep}

# Most jobs leave no journal, and need not wait for Python to start.
set -- "$STATE_DIR"/*.journal
[ -e "$1" ] || [ -L "$1" ] || exit 0

# If a GPU cannot be restored this fails, and Slurm drains the node rather than give the next job
# a slow GPU. `wattsweep status` then names it.
exec "$WATTSWEEP" restore
