#!/bin/bash
# An array over the scans of a cohort. Each of N tasks takes its share of the table's rows:
#
#   sbatch --array=0-49 scripts/scans.sbatch 50 cohort.csv [options of mrisbl batch]
#
# N is given apart from the array, so that --array=3,17 repeats just those shares.
# A task that is requeued or submitted again goes on from what it has stored.
# Exit code 5 means that every scan has a result, but some failed a check: see `mrisbl status`.
#SBATCH --job-name=mrisbl-scans
#SBATCH --cpus-per-task=4
#SBATCH --mem=8G
#SBATCH --time=02:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

shares=${1:?give the number of shares, then the table}
shift
# With exec, SLURM's signals reach mrisbl and not a shell.
exec mrisbl batch --resume --shard "${SLURM_ARRAY_TASK_ID:?submit with --array}/$shares" "$@"
