#!/bin/bash
# The merge of one scan's shards. It can be requeued or repeated.
# Exit code 5 means that the result was written, but some unit failed its checks.
#
#   sbatch scripts/merge.sbatch DIR
#SBATCH --job-name=mrisbl-merge
#SBATCH --cpus-per-task=1
#SBATCH --mem=4G
#SBATCH --time=00:30:00
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

exec mrisbl merge -- "${1:?give the output folder}"
