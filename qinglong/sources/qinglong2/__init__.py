"""A QingLong 2 panel: its data folder, or its backup."""
