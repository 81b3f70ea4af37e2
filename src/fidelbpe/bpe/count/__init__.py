"""From text to tables of piece counts, which are all that the learner needs to know of a corpus."""
