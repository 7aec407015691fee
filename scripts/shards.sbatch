#!/bin/bash
# An array over the shards of one scan. submit_shards.sh submits it together with its merge.
#
#   sbatch --array=0-7 scripts/shards.sbatch 8 DIR INPUT... [options of mrisbl recon]
#
# N is given apart from the array, so that --array=2,5 repeats just those shards.
# A task that is requeued or submitted again goes on from what it has stored.
# Exit code 5 means that all its units are stored, but some failed their checks. SLURM shows the task
# as FAILED, yet repeating it changes nothing, and the merge still runs.
#SBATCH --job-name=mrisbl-shards
#SBATCH --cpus-per-task=4
#SBATCH --mem=8G
#SBATCH --time=01:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

shards=${1:?give the number of shards, the output folder and the input}
output=${2:?give the output folder and the input}
shift 2
# With exec, SLURM's signals reach mrisbl and not a shell.
exec mrisbl recon --shard "${SLURM_ARRAY_TASK_ID:?submit with --array}/$shards" -o "$output" "$@"
