"""The one path from a batch to records that every interface uses."""
