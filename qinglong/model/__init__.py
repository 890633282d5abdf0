"""Task definitions, schedules, states and what follows from a result. Pure: no I/O."""
