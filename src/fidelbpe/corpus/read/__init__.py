"""From a file of any format to its documents."""
