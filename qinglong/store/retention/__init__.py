"""Removing what no longer fits. Each part yields after a small batch, so that jobs never wait long."""
