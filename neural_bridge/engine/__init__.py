"""The only caller of `claude`. Nothing here imports the SDK until a process is needed or `preload` runs."""
