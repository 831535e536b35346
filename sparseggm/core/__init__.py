"""The problem that every solver solves, and its certificate."""
