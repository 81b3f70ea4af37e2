"""From `--data`, or the paths in a config, to the files of each source.

`sources.find` is the way in. It asks `listing.list_files` for the files at each path, which leaves out those that
`bookkeeping` knows. The ingest task then hands each file to `corpus.read.reading.read`.
"""
