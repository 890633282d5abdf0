"""Scheduler, executor, recovery, retention and alerts."""
