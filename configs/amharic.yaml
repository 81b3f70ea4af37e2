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
  forbid:
    - '[=|*#_{}~^\\].|.[=|*#_{}~^\\]|\.{4}'  # Marks that are left in the text.
    - 'መደብ:|Category|: ?[ሀ-ፚ]|, population'  # Wikipedia's categories and citations.
    - '(?:ሚኒስትር|ሚኒስተር|ፕሬዝዳንት|ፕሬዚዳንት|ፕረዚደንት|አቶ|ዶ/ር|ዶክተር|President|Minister) \w'  # A title and a name.
    - 'ብይ አህመድ|ዶናልድ ት|መለስ ዜና|Barack O'  # The full names that were left.
    - '.{22}'  # Longer tokens come from one kind of form or statute.
publish:
  license: cc-by-sa-4.0
