#!/usr/bin/env bash
# Trains a vtrain job under Slurm, over as many allocations as it takes:
#
#   sbatch --nodes=2 --ntasks-per-node=8 --gpus-per-node=8 --cpus-per-task=12 --time=4:00:00 \
#     train.sbatch job.yaml [--set KEY=VALUE]...
#
#SBATCH --job-name=vtrain
#SBATCH --requeue
#SBATCH --open-mode=append
# Five minutes before the time limit, the workers save and stop. Allow for a step and a save.
#SBATCH --signal=TERM@300
set -uo pipefail

worker=${VT_WORKER:-vt-worker}
restarts=${VT_MAX_RESTARTS:-3} # After crashes and stalls, in one allocation.

# Some versions of srun do not inherit this from sbatch.
[[ -z ${SLURM_CPUS_PER_TASK:-} ]] || export SRUN_CPUS_PER_TASK=$SLURM_CPUS_PER_TASK

# The script itself gets SIGTERM only when Slurm ends the job, and then Slurm decides what follows.
ending=false
trap 'ending=true' TERM

while true; do
  # The workers leave together and with one exit code. --wait ends one that cannot.
  srun --kill-on-bad-exit=0 --wait=60 "$worker" train "$@"
  code=$?
  ! $ending || exit "$code"
  case $code in
    0 | 2) exit "$code" ;; # Finished, or the job is at fault.
    75 | 143)              # Saved and stopped, or stopped before the program had loaded.
      echo "train.sbatch: requeueing job $SLURM_JOB_ID"
      exec scontrol requeue "$SLURM_JOB_ID"
      ;;
  esac
  ((restarts-- > 0)) || exit "$code"
  echo "train.sbatch: the workers ended with code $code; starting them again"
done
