"""Follow a repository, an archive or a single script, and make tasks of its scripts."""
