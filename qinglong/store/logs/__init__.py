"""Logs, read by offset: as files on Local, and as rows on Cluster."""
