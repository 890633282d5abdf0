"""Everything that a caller can ask for, each defined once. Routes, tools, schemas and commands all come from here."""
