"""The command line. It parses and prints, and reaches the store only through operations."""
