"""A message's path, on any platform: routing, worker, turn, completion, delivery."""
