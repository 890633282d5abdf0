"""The key ring: token digests and secret encryption."""
