# The ready-made `horn`. `data`, or --data, is a folder that holds a folder for each language.
name: horn
data: data
sources:
  - {path: amh, lang: amh}
  - {path: tir, lang: tir, weight: 0.9}
  - {path: gez, lang: gez, weight: 0.06}
  - {path: tig, lang: tig, weight: 0.12}
  - {path: orm, lang: orm, weight: 0.17}
  - {path: som, lang: som, weight: 0.17}
  - {path: eng, lang: eng, weight: 0.21}
recipe: phrase
vocab_size: 32000
normalize:
  markdown: true
  html: true
  contacts: true
train:
  chat_template: chatml
  reserved_tokens: 26
  forbid: ['[=|*#_{}~^\\].', '.[=|*#_{}~^\\]', 'መደብ:']
  temperature: 2
publish:
  license: cc-by-sa-4.0
