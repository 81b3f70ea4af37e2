# One vocabulary for Amharic, Tigrinya, Classical Ge'ez and English.
# `data`, or --data, is a folder that holds a folder for each language.
name: horn
vocab_size: 32000
data: data
sources:
  - {path: amh, lang: amh}
  - {path: tir, lang: tir}
  - {path: gez, lang: gez, weight: 0.5}
  - {path: eng, lang: eng}
train:
  temperature: 3
