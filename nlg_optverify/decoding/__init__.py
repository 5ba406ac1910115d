"""The objective, and the searches under it. Needs torch and nothing else."""
