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
  forbid:
    - '[=|*#_{}~^\\].|.[=|*#_{}~^\\]|\.{4}'  # Marks that are left in the text.
    - 'መደብ:|Category|: ?[ሀ-ፚ]|, population'  # Wikipedia's categories and citations.
    - '(?:ሚኒስትር|ሚኒስተር|ፕሬዝዳንት|ፕሬዚዳንት|ፕረዚደንት|አቶ|ዶ/ር|ዶክተር|President|Minister) \w'  # A title and a name.
    - 'ብይ አህመድ|ዶናልድ ት|መለስ ዜና|Barack O'  # The full names that were left.
    - '.{22}'  # Longer tokens come from one kind of form or statute.
  temperature: 2
publish:
  license: cc-by-sa-4.0
