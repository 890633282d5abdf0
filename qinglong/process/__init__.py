"""Starts, watches and ends child processes, and masks and writes their output. It knows no SQL and no run."""
