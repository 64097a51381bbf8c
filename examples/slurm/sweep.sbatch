#!/bin/bash
# A sweep on every GPU of a Slurm job. Give the run's folder, and then the flags of `sweep`:
#
#     sbatch --nodes=4 sweep.sbatch runs/train --core 900:max:12 -- python train.py
#
# If that folder exists, the run is resumed. Only the agents are root, through a sudo that asks
# for no password. Install epilog.sh too, since Slurm kills the guards along with a job.
#
#SBATCH --job-name=wattsweep
#SBATCH --gpus-per-node=8
#SBATCH --exclusive
#SBATCH --time=02:00:00
# A node that fails must not end the job. The sweep is told to stop two minutes before the limit.
#SBATCH --no-kill
#SBATCH --signal=B:TERM@120
set -eu

run=${1:?Give the folder of the run, and then the flags of wattsweep sweep.}
shift

# Name an installation that only root can write.
export WATTSWEEP=${WATTSWEEP:-/usr/local/bin/wattsweep}
export HEAD_NODE=$SLURMD_NODENAME
export HEAD_ADDRESS=${HEAD_ADDRESS:-$(hostname)}
WATTSWEEP_TOKEN=$(od -An -N32 -tx1 /dev/urandom | tr -d ' \n')

# The token goes by standard input, so that no file, command line or log of sudo's holds it.
# The agents end with the job.
srun --ntasks-per-node=1 --cpu-bind=none --no-kill --kill-on-bad-exit=0 --wait=0 sh -c '
    if [ "$SLURMD_NODENAME" = "$HEAD_NODE" ]; then role=--head; else role=--join; fi
    exec sudo --non-interactive --preserve-env=CUDA_VISIBLE_DEVICES "$WATTSWEEP" agent \
        "$role" "$HEAD_ADDRESS" --name "$SLURMD_NODENAME" --token-file /dev/stdin \
        --run-as "$SLURM_JOB_UID" --workdir "$PWD" --metrics off
' <<<"$WATTSWEEP_TOKEN" &

export WATTSWEEP_TOKEN
cluster=(--address "$HEAD_ADDRESS" --min-nodes "$SLURM_JOB_NUM_NODES")
if [ -e "$run" ]; then
    exec "$WATTSWEEP" resume "$run" "${cluster[@]}"
fi
# A command gets only the variables that are named. Add --env for others, such as LD_LIBRARY_PATH.
exec "$WATTSWEEP" sweep --out "$run" "${cluster[@]}" --env PATH "$@"
