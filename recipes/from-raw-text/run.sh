#!/usr/bin/env bash
set -euo pipefail
(($# >= 5)) || { echo "usage: $0 TRAIN_PREFIX DEV_PREFIX SOURCE_LANG TARGET_LANG DIR [fairseq-train flags]" >&2; exit 2; }
train=$1 dev=$2 src=$3 tgt=$4 dir=$5
shift 5

mkdir -p "$dir"
python "$(dirname "$0")/subwords.py" "$train" "$dev" "$src" "$tgt" "$dir" "${PIECES:-8000}"
[[ -f $dir/bin/valid.$src-$tgt.$tgt.idx ]] || fairseq-preprocess -s "$src" -t "$tgt" --joined-dictionary \
    --trainpref "$dir/pieces.train" --validpref "$dir/pieces.valid" --destdir "$dir/bin"

fairseq-train "$dir/bin" -s "$src" -t "$tgt" --save-dir "$dir/checkpoints" \
    --arch transformer_iwslt_de_en --share-all-embeddings --dropout 0.3 \
    --criterion label_smoothed_cross_entropy --label-smoothing 0.1 \
    --optimizer adam --adam-betas '(0.9, 0.98)' --lr 5e-4 --lr-scheduler inverse_sqrt --warmup-updates 4000 \
    --max-tokens 4096 --max-epoch 30 --skip-invalid-size-inputs-valid-test "$@"

fairseq-generate "$dir/bin" --gen-subset valid --path "$dir/checkpoints/checkpoint_best.pt" \
    --beam 5 --post-process sentencepiece --skip-invalid-size-inputs-valid-test --results-path "$dir/report" \
    --user-dir nlg_optverify --optverify \
    --optverify-references "$dev.$tgt" --optverify-sentencepiece-model "$dir/bin/sentencepiece.model"
nlg-optverify report "$dir/report" --format latex >/dev/null
