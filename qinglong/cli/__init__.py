"""The command line: one file a command group, and the only place that wires things together."""
