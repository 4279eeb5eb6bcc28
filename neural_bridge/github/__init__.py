"""GitHub, through `gh api`."""
