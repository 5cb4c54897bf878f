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
margin=${VT_SIGNAL_SECONDS:-300} # That of --signal, which Slurm does not tell a job.

# Some versions of srun do not inherit this from sbatch.
[[ -z ${SLURM_CPUS_PER_TASK:-} ]] || export SRUN_CPUS_PER_TASK=$SLURM_CPUS_PER_TASK

# The script itself gets SIGTERM only when Slurm ends the job, and then Slurm decides what follows.
ending=false
trap 'ending=true' TERM

requeue() {
  echo "train.sbatch: requeueing job $SLURM_JOB_ID"
  exec scontrol requeue "$SLURM_JOB_ID"
}

# Whether workers that start now may miss the time limit's signal. Slurm sends it only once, up to
# a minute early, and srun needs a moment too.
too_late() {
  local left pattern='^(([0-9]+):)?([0-9]+):([0-9]+)$' # A day or more, or no limit, is not late.
  left=$(squeue --noheader --jobs="$SLURM_JOB_ID" --format="%A %L" |
    awk -v job="$SLURM_JOB_ID" '$1 == job { print $2 }') # An array's id lists all its jobs.
  [[ $left =~ $pattern ]] || return 1
  ((10#0${BASH_REMATCH[2]} * 3600 + 10#${BASH_REMATCH[3]} * 60 + 10#${BASH_REMATCH[4]} < margin + 90))
}

# Passes on srun's errors, and returns 2 if any task did. srun's own code may be another task's.
find_fault() {
  local line code=0
  trap '' TERM # The workers still have to say that they saved.
  while IFS= read -r line || [[ -n $line ]]; do
    printf '%s\n' "$line" >&2
    [[ $line != *"srun: error: "*": Exited with exit code 2" ]] || code=2
  done
  return $code
}

# If a whole allocation is that short, the next is no better, and crashes would requeue for ever.
began_late=false
! too_late || began_late=true

while true; do
  # Workers that have met leave together and with one exit code. --wait ends one that cannot.
  { srun --kill-on-bad-exit=0 --wait=60 "$worker" train "$@" 2>&1 >&3 3>&- | find_fault; } 3>&1
  code=$?
  ! $ending || exit "$code"
  case $code in
    0 | 2) exit "$code" ;; # Finished, or the job is at fault.
    75 | 143) requeue ;;   # Saved and stopped, or stopped before the program had loaded.
  esac
  ((restarts-- > 0)) || exit "$code"
  if ! $began_late && too_late; then
    echo "train.sbatch: the workers ended with code $code, close to the time limit"
    requeue
  fi
  echo "train.sbatch: the workers ended with code $code; starting them again"
done
