import itertools

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Regex, pre_tokenizers

from fidelbpe.bpe.count import numbers
from fidelbpe.text import contacts, string_arrays
from fidelbpe.text.bytelevel import SUPERBPE_PATTERN

WITH_NUMBERS = st.text("0123 aሰ፲²٣𝟘\n", max_size=20)
ADDRESSES = ["a@b.et", "ሰ@ላ.ም", "WWW.a", "HTTP://a"]
PHONES = ["+2 5. 1-9 1 1 2 3", "09 11 23 45 67", "(202) 555-0100", "0911234567", "251 9 1 1 2 3 4 5"]


@given(st.lists(st.text()))
def test_code_points_are_pythons(texts):
    points, offsets = string_arrays.code_points(pl.Series(texts, dtype=pl.String))
    found = [points[start:end].tolist() for start, end in itertools.pairwise(offsets)]
    assert found == [list(map(ord, text)) for text in texts]


@given(st.lists(WITH_NUMBERS))
def test_numbers_are_cut_as_the_tokenizer_cuts_them(texts):
    pieces, offsets = numbers.cut(pl.Series(texts, dtype=pl.String))
    found = [pieces[start:end].to_pylist() for start, end in itertools.pairwise(offsets)]
    splitter = pre_tokenizers.Split(Regex(SUPERBPE_PATTERN), "isolated")
    assert found == [[piece for piece, _ in splitter.pre_tokenize_str(text)] for text in texts]


@pytest.mark.parametrize("contact", ADDRESSES + PHONES)
def test_the_quick_search_misses_no_contact(contact):
    left = contacts.cut_out(pl.Series(["ሰላም 2016", f"ሰላም {contact} ነው", "ነው"]))
    assert left.to_list() == ["ሰላም 2016", "ሰላም\n ነው", "ነው"]
