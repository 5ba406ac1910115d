"""Stored runs, and the formats in which people read them. No torch."""
