"""Looking after a store: backup, restore, doctor and key rotation."""
