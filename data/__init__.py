"""The demo's sentences, installed as the package `nlg_optverify.data`."""
