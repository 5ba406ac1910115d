"""All knowledge of the insides of fairseq and transformers."""
