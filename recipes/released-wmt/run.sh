#!/usr/bin/env bash
set -euo pipefail
(($# >= 5)) || { echo "usage: $0 MODEL_FOLDER TEST_SET SOURCE_LANG TARGET_LANG DIR [nlg-optverify run flags]" >&2; exit 2; }
model=$1 test_set=$2 src=$3 tgt=$4 dir=$5
shift 5

nlg-optverify run --model "$model" --test-set "$test_set" --source-lang "$src" --target-lang "$tgt" --dir "$dir" "$@"
nlg-optverify report "$dir" --format latex >/dev/null
