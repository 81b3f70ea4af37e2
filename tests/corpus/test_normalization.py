import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fidelbpe.config.cleaning import Normalize
from fidelbpe.corpus.clean import filters, normalization
from fidelbpe.corpus.shards import RuleEffect
from tests.support import cases

SWITCHES = ["labialized", "wordspace_to_space", "numerals_to_digits", "html", "markdown", "gbe_lookalikes"]
PARTS = [*"፡:- \n\rሀሠሉዋ፲፻3aε*#`\u200b\u0301\u00a0", "<b>", "&amp;", "&lt;", "[a](b)"]
MESSY_TEXT = st.lists(st.sampled_from(PARTS), max_size=12).map("".join)


def clean(text, **settings):
    texts, _ = normalization.normalize(pl.Series([text]), Normalize(**settings))
    return texts.item()


@pytest.mark.parametrize("case", cases("normalize.jsonl"), ids=lambda case: case["text"])
def test_defaults(case):
    assert clean(case["text"]) == case["default"]


@pytest.mark.parametrize(
    ("settings", "text", "expected"),
    [
        ({"homophones": "amharic"}, "ፀሐይ ሠረቀ ዓለም", "ጸሀይ ሰረቀ ኣለም"),
        ({"homophones": "tigrinya"}, "ፀሐይ ሠረቀ ዓለም ኸ", "ጸሐይ ሰረቀ ዓለም ኸ"),
        ({"labialized": True}, "በልቱዋል", "በልቷል"),
        ({"homophones": "amharic", "labialized": True}, "አዲስ በኋላ ደዋይ", "አዲስ በኋላ ደዋይ"),
        ({"wordspace_to_space": True}, "ዝናብ፡ዘነበ ፡ ሰዓቱ 3፡30", "ዝናብ ዘነበ ሰዓቱ 3፡30"),
        ({"numerals_to_digits": True}, "፲፱፻፹፯ ፻ ፪፼፭ ፩፩", "1987 100 20005 ፩፩"),
        ({"html": True}, "<p>ቡና &amp; <b>ሻይ</b></p> 1 < 2", "ቡና & ሻይ\n1 < 2"),
        ({"markdown": True}, "## **ቡና** እና [ሻይ](a.html) 2*3*4", "ቡና እና ሻይ 2*3*4"),
        ({"html": True}, 'a<b and c>d &notable; <a href="x">e</a><br />f', "a<b and c>d &notable; e\nf"),
        ({"markdown": True}, "2**3 and 4**5 የ**ቡና** *ሻይ*", "2**3 and 4**5 የቡና ሻይ"),
        ({"gbe_lookalikes": True}, "Đͻ nyε mὲ λεξη", "Ɖɔ nyɛ mɛ\u0300 λεξη"),
        ({"defaults": False}, "ዘነበ፡፡", "ዘነበ፡፡"),
    ],
)
def test_opt_in_rules(settings, text, expected):
    assert clean(text, **settings) == expected


@given(texts=st.lists(MESSY_TEXT, min_size=8), switches=st.sets(st.sampled_from(SWITCHES)))
def test_cleaning_twice_changes_nothing(texts, switches):
    settings = Normalize(homophones="amharic", **dict.fromkeys(switches, True))
    once, _ = normalization.normalize(pl.Series(texts), settings)
    twice, effects = normalization.normalize(once, settings)
    assert twice.to_list() == once.to_list()
    assert effects == {}


def test_rules_are_counted_with_an_example():
    _, counted = normalization.normalize(pl.Series(["ቡና፡፡", "ሻይ", "ውሃ:: ነው::"]), Normalize())
    assert counted == {"full_stop": RuleEffect(documents=2, before="ቡና፡፡", after="ቡና።")}


def test_filters_are_off_by_default_and_give_reasons():
    table = pl.DataFrame({"text": ["ሀ", "ሀ" * 50, "hello ሀ", "ሰላም 2016"], "lang": "amh"})
    strict = Normalize(min_length=2, max_length=20, min_script_share=0.5)
    by_default = filters.judged(table, Normalize(), stated_langs=table["lang"])
    assert by_default["reason"].to_list() == [None] * 4
    judged = filters.judged(table, strict, stated_langs=table["lang"])
    assert judged["reason"].to_list() == ["too short", "too long", "too little Ethiopic", None]


def test_two_full_stops_in_different_spellings_become_one():
    assert clean("ነው።፡፡") == "ነው።"


def test_contacts_go_when_asked():
    text = "ይደውሉ +251 911 234 567 ወይም abebe@example.com በ2016 ዓ.ም"
    assert clean(text) == text
    assert clean(text, contacts=True).split() == ["ይደውሉ", "ወይም", "በ2016", "ዓ.ም"]


@pytest.mark.parametrize("space", [" ", "\u00a0", "\u202f", "\u2009", "\u2011"])
@pytest.mark.parametrize("number", ["+251 91 123 4567", "251 911 234567", "091 123 4567", "09 11 23 45 67"])
def test_a_cleaning_example_masks_a_phone_number_however_it_is_spaced(number, space):
    text = f"ስልክ፡፡ {number.replace(' ', space)} ነው"
    _, effects = normalization.normalize(pl.Series([text]), Normalize())
    quoted = "".join(effect.before + effect.after for effect in effects.values())
    assert "[phone]" in quoted
    assert not any(character.isdigit() for character in quoted)
