#!/usr/bin/env bash
set -euo pipefail
(($# >= 5)) || { echo "usage: $0 MODEL SOURCE REFERENCE DIR SHARDS [nlg-optverify run flags]" >&2; exit 2; }
model=$1 source=$2 reference=$3 dir=$4 shards=$5
shift 5

nlg-optverify run --model "$model" --source "$source" --reference "$reference" --dir "$dir" \
    --unnormalized --deeper exact --shards "$shards" "$@"
nlg-optverify report "$dir" --format latex >/dev/null
