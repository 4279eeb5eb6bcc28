"""The only wiring point: start, supervise, stop."""
