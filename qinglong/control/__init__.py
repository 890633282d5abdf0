"""The changes, each within one transaction."""
