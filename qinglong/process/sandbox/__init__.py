"""Confines a child with the kernel's own means. Loaded by the first launch that needs it; see docs/security.md."""
