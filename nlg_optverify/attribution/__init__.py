"""Records, verdicts, statistics and advice: plain data and functions. No torch."""
