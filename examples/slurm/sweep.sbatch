#!/bin/bash
# A sweep on every GPU of a Slurm job. Give the run's folder, and then the flags of `sweep`:
#
#     sbatch --nodes=4 sweep.sbatch runs/train --core 900:max:12 -- python train.py
#
# If that folder exists, the run is resumed. The nodes need `wattsweep daemon`, or else a sudo rule
# for wattsweep that asks for no password. Install epilog.sh too, since Slurm kills the guards
# along with a job.
#
#SBATCH --job-name=wattsweep
#SBATCH --gpus-per-node=8
#SBATCH --exclusive
#SBATCH --time=02:00:00
# A node that fails must not end the job. The sweep is told to stop two minutes before the limit.
#SBATCH --no-kill
#SBATCH --signal=B:USR1@120
set -eu

run=${1:?Give the folder of the run, and then the flags of wattsweep sweep.}
shift

# Name an installation that only root can write.
WATTSWEEP=${WATTSWEEP:-/usr/local/bin/wattsweep}

if [ -e "$run" ]; then
    "$WATTSWEEP" resume "$run" --slurm &
else
    # A command gets only the variables that are named. Add --env for others.
    "$WATTSWEEP" sweep --out "$run" --slurm --env PATH "$@" &
fi
sweep=$!

stop_as_planned() {
    kill "$sweep"
    wait "$sweep" || true
    echo "The time limit is near. Submit the same line again to finish $run."
    exit 0
}
trap stop_as_planned USR1
wait "$sweep"
