#!/usr/bin/env bash
set -euo pipefail
(($# >= 4)) || { echo "usage: $0 MODEL ARTICLES SUMMARIES DIR [nlg-optverify run flags]" >&2; exit 2; }
model=$1 articles=$2 summaries=$3 dir=$4
shift 4

nlg-optverify run --model "$model" --source "$articles" --reference "$summaries" --dir "$dir" --metric rouge \
    --beam 4 --lenpen 2 --min-len 55 --max-len-b 140 --no-repeat-ngram-size 3 --truncate-source "$@"
nlg-optverify report "$dir" --format latex >/dev/null
