"""The fairseq plugin: flags, and the hooks into `fairseq-generate`."""
