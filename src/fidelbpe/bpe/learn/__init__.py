"""The merge learner, and the vocabulary that it grows."""
