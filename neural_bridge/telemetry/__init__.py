"""The private snapshot of who is on the team and what their model processes are doing."""

VARIABLE = "NB_AGENT_TELEMETRY_PATH"
