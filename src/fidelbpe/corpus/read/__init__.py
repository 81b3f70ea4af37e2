"""From a file of any format to its documents.

`reading.read` is the way in. It lets `sniffing` correct the format, and calls that format's reader in `formats/`.
The other modules are what the readers share:

- `records`: what a reader is given and what it gives back.
- `decoding`: a file as blocks or lines of text.
- `fields` and `structured`: the strings in a record, and which of them are the text.
- `tables`, `columnar`, `markup` and `containers`: rows of cells, Arrow's columns, XML and zips.
"""
