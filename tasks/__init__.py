"""One module for each stage's tasks, the cache policy, and what runs them."""
