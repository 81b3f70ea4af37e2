"""How figures are shown: sentences, tables, the model card and the page."""
