"""From the paths in a config to the files of each source."""
