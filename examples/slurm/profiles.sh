#!/bin/sh
# Gives each job its profile, and records it in the ledger. See docs/rollout.md.
#
# Copy this file to both folders, and put in slurm.conf:
#   Prolog=/etc/slurm/prolog.d/*
#   Epilog=/etc/slurm/epilog.d/*
#   PrologFlags=Alloc
#
# Slurm runs this as root and without a PATH. This one must hold wattsweep, scontrol and squeue, and
# only folders that root alone can write to.
export PATH=/usr/local/bin:/usr/bin:/bin

# A job without GPUs need not wait for Python to start.
[ -n "$SLURM_JOB_GPUS" ] || exit 0

# The context is prolog_slurmd or epilog_slurmd. Keep the limit below Slurm's PrologEpilogTimeout.
timeout --kill-after=5 60 wattsweep "${SLURM_SCRIPT_CONTEXT%_slurmd}" 2>&1 | logger --tag wattsweep

# Any other code would drain the node.
exit 0
