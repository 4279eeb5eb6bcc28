"""The bridge between hubs: capabilities and handoffs, over Redis or over SQLite in the home."""
