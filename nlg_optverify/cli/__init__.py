"""The `nlg-optverify` command. Each command imports torch only if it needs it."""
