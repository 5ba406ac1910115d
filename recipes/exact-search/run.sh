#!/usr/bin/env bash
set -euo pipefail
(($# >= 4)) || { echo "usage: $0 MODEL SOURCE REFERENCE DIR [nlg-optverify sweep flags]" >&2; exit 2; }
model=$1 source=$2 reference=$3 dir=$4
shift 4

nlg-optverify sweep --model "$model" --source "$source" --reference "$reference" --dir "$dir" \
    --unnormalized --min-len 0 --beams 1,10,100 --lenpens 0 --beam 10 --deeper exact "$@" >/dev/null
nlg-optverify report "$dir" --format latex >/dev/null
python "$(dirname "$0")/table.py" "$dir"
