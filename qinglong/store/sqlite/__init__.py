"""Local: the store on SQLite."""
