#!/bin/bash
# Submit one scan as N shards and a merge that waits for them. Prints the two job numbers.
#
#   scripts/submit_shards.sh N DIR INPUT... [options of mrisbl recon]
#
# Set resources in the two .sbatch files, or through variables such as SBATCH_PARTITION.
set -euo pipefail

if [[ $# -lt 3 || ! $1 =~ ^[1-9][0-9]*$ ]]; then
    echo "usage: $0 N DIR INPUT... [options of mrisbl recon]" >&2
    exit 2
fi
here=$(dirname -- "${BASH_SOURCE[0]}")
array=$(sbatch --parsable --array="0-$(($1 - 1))" "$here/shards.sbatch" "$@")
array=${array%%;*}
# A shard with a failed unit ends with code 5, and afterok would then wait for ever. This way the
# merge always runs: it writes the result, or names the shards that are missing.
merge=$(sbatch --parsable --dependency="afterany:$array" "$here/merge.sbatch" "$2")
echo "$array ${merge%%;*}"
