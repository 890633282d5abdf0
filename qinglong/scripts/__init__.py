"""The scripts that we keep for a project or a subscription: their files, their packages and their notify modules."""
