"""The tables from which routes, tools, schemas and --json all come."""
