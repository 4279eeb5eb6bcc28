"""Loopback stand-ins for the services that the real clients talk to."""
