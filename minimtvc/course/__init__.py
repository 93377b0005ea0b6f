"""The demo, the exercises and their grading, and what the lessons draw with."""
