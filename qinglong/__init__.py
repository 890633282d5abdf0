"""A scheduler and workflow runner for machines with almost no memory."""

__version__ = "0.2.0"
