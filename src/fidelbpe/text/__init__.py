"""Facts about text: Ge'ez, scripts, the byte alphabet, and strings as arrays."""
