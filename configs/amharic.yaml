# The ready-made `amharic`. `data`, or --data, is a folder that holds a folder for each language.
name: amharic
data: data
sources:
  - {path: amh, lang: amh}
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
publish:
  license: cc-by-sa-4.0
