"""Crontabs, in each of their dialects."""
