# A tokenizer for Ewe, one for Fon and a joint one, with a table of each on each language.
# `data`, or --data, is the folder that holds the two files.
name: gbe
vocab_size: 4000
recipe: word
per_language: true
data: data
sources:
  - {name: ewe, path: ewe-sentences.txt, lang: ewe}
  - {name: fon, path: fon-sentences.txt, lang: fon}
normalize:
  gbe_lookalikes: true
train:
  temperature: 2
