# Amharic and Tigrinya Wikipedia (CC BY-SA), read from the Hugging Face Hub. Needs a network.
name: wikipedia
vocab_size: 16000
data: hf://datasets/wikimedia/wikipedia
sources:
  - {name: amharic, path: 20231101.am, lang: am}
  - {name: tigrinya, path: 20231101.ti, lang: ti}
train:
  temperature: 2
