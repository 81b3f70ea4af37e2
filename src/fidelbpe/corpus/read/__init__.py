"""From a file of any format to its documents, in three steps. `reading.read` is the way in.

1. `decide/` looks at the file, and gives a `FileLayout`. Every guess is made there.
2. The format's reader in `formats/` follows that layout.
3. `checking` looks at a sample of the documents, and refuses a file that was misread.

The other modules are what the readers share:

- `records`: what a reader is given and what it gives back.
- `decoding`: a file as blocks or lines of text.
- `fields`: the strings in a record, and the documents among them.
- `tables`, `columnar`, `markup`, `pages` and `containers`: rows of cells, Arrow's columns, XML, HTML and zips.
"""
