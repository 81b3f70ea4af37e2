"""Finding, reading, cleaning and deduplicating a corpus, and writing it as text or token ids."""
