#!/usr/bin/env bash
# sbatch --nodes=2 --ntasks-per-node=4 deploy/slurm/train.sbatch python train.py data
#SBATCH --job-name=fleetfeed
set -euo pipefail

# With a token, the ranks meet on the step's first node, and need no shared directory.
FLEETFEED_TOKEN=$(od -An -N32 -tx1 /dev/urandom | tr -d ' \n')
export FLEETFEED_TOKEN
srun --kill-on-bad-exit "$@"
