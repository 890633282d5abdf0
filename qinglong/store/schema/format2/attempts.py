# attempts.scripts is JSON: the scripts that the command named, each with a digest.
STATEMENTS = """
ALTER TABLE attempts ADD COLUMN scripts TEXT
"""
