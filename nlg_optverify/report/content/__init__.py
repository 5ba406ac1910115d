"""What a report says, in no particular format. The writers only lay it out."""
