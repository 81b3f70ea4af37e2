"""The settings, and how a file, flags and `--set` become them."""
