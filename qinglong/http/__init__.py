"""Falcon resources, and Waitress with shedding and drain."""
