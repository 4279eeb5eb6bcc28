"""Discord: a bot for each agent that has a token."""
