"""The operations that only read, one file for each noun."""
