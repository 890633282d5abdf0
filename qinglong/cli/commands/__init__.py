"""One file for each command. It parses its arguments, performs operations, and prints."""
