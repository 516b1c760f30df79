"""The drivers that users call, and their results."""
