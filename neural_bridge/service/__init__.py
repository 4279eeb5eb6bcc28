"""The daemon as a service of launchd or systemd."""
