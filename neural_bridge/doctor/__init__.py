"""`doctor`: each check tries the real thing, and each failure comes with its cure."""
