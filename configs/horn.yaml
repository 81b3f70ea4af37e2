# One vocabulary for Amharic, Tigrinya, Classical Ge'ez and English.
# `data`, or --data, is a folder that holds a folder for each language.
name: horn
vocab_size: 32000
data: data
sources:
  - {path: amh, lang: amh}
  - {path: tir, lang: tir, weight: 1.6}
  - {path: gez, lang: gez, weight: 0.3}
  - {path: eng, lang: eng, weight: 0.6}
train:
  temperature: 3
