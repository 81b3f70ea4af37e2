# The ready-made `horn`. `data`, or --data, is a folder that holds a folder for each language.
name: horn
data: data
sources:
  - {path: amh, lang: amh}
  - {path: tir, lang: tir, weight: 1.6}
  - {path: gez, lang: gez, weight: 0.15}
  - {path: tig, lang: tig, weight: 0.3}
  - {path: orm, lang: orm, weight: 0.5}
  - {path: som, lang: som, weight: 0.5}
  - {path: eng, lang: eng, weight: 0.6}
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
