from collections import Counter

import pytest
from tokenizers import Regex, Tokenizer, models, pre_tokenizers

from fidelbpe.bpe.count import counts
from fidelbpe.extension import pieces
from fidelbpe.text import string_arrays
from tests.support import sample


@pytest.mark.parametrize("rule", [r" ?\p{L}+", r"\p{L}+", r" ?\p{L}{1,3}"])
def test_words_are_counted_as_the_base_would_split_them(rule):
    split = pre_tokenizers.Split(Regex(rule), "isolated")
    byte_level = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    base = Tokenizer(models.BPE())
    base.pre_tokenizer = pre_tokenizers.Sequence([split, byte_level])
    chunks = counts.count_chunks(string_arrays.as_arrow(sample())).table()

    expected = Counter()
    for chunk, count in chunks.rows():
        for piece, _span in base.pre_tokenizer.pre_tokenize_str(chunk):
            expected[piece] += count

    piece_counts = pieces.count_as_base(chunks, base, "any")
    assert dict(piece_counts.rows()) == expected
