"""All SQL, each statement written once, and the logs. Reads stand apart from writes."""
