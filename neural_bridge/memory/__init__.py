"""What the team knows. Markdown is the truth, and this package is its only writer."""
