import csv
import re
from collections import Counter
from pathlib import Path

import pytest

import fidelbpe
from tests.support import everything_in, prose, write

CLEAN_RECIPES = ["balanced", "phrase", "word", "compact"]
CONTACTS = "ይደውሉ +251 911 234 567 abebe@example.com www.example.org/ዜና"
CONTACT_OR_PAST_A_SENTENCE = re.compile(r"\w@\w|www\.\w|\w\.(com|org)|\d[\d ]{6}|። *\w")


def learned(tokenizer):
    """The tokens of two or more characters."""
    texts = (tokenizer.decode([number], skip_special=True) for number in range(tokenizer.vocab_size))
    return [text for text in texts if len(text) > 1]


@pytest.mark.parametrize("recipe", CLEAN_RECIPES)
def test_no_token_holds_a_contact_or_runs_past_a_sentence(recipe):
    texts = [f"{line} ነው። እና {CONTACTS} example.com abebe@home" for line in prose(400)]
    tokens = learned(fidelbpe.train(texts, vocab_size=3000, recipe=recipe))
    assert any("example" in token for token in tokens)
    assert [token for token in tokens if CONTACT_OR_PAST_A_SENTENCE.search(token)] == []


def test_by_default_digits_are_grouped_in_threes_from_the_right():
    tokenizer = fidelbpe.train([f"{line} በ1234567 ብር" for line in prose(300)], vocab_size=1500)
    tokens = tokenizer.tokens("በ1234567 ብር")
    assert [token for token in tokens if re.search(r"\d", token)] == ["1", "234", "567"]


@pytest.mark.parametrize("recipe", ["balanced", "phrase", "compact"])
def test_one_document_cannot_teach_a_phrase(recipe):
    words = prose(40)[0].split()
    template = " ".join(f"ቆቆቅ ጬጬጭ {word}" for word in words * 20)
    tokens = learned(fidelbpe.train([*prose(500), template], vocab_size=2500, recipe=recipe))
    assert " ጬጬጭ" in tokens
    assert not any("ቅ ጬ" in token for token in tokens)


@pytest.mark.parametrize("recipe", [*CLEAN_RECIPES, "gpt2"])
def test_required_and_forbidden_tokens(recipe):
    tokenizer = fidelbpe.train(prose(500), vocab_size=1200, recipe=recipe, require=["ዎች", "ፐፑፒፐፑ"], forbid=["ነው"])
    assert len(tokenizer.encode("ዎች")) == 1
    assert len(tokenizer.encode("ፐፑፒፐፑ")) == 1
    assert tokenizer.vocab_size == 1200
    assert not any("ነው" in token for token in learned(tokenizer))


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"recipe": "word", "require": ["ሰላም ነው"]}, "ሰላም ነው"),
        ({"require": ["ዎች"], "forbid": ["ች$"]}, "ዎች"),
        ({"forbid": ["("]}, r"\("),
        ({"recipe": "char", "require": ["ዎች"]}, "ዎች"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(settings, named):
    with pytest.raises(fidelbpe.InputError, match=named):
        fidelbpe.train(prose(50), vocab_size=900, **settings)


def test_an_ignored_setting_is_named(train, corpus):
    outcome = train("--data", corpus, recipe="char", train__byte_fallback=True)
    assert "train.byte_fallback" in outcome["log"]


def test_a_release_quotes_no_contact(train):
    data = write("a.txt", [f"{CONTACTS} ፡፡ {line}" for line in prose(400)])
    outcome = train("--data", data, recipe="gpt2", train__forbid=["[a-z0-9]{3}"], dedupe__remove="none")
    released = everything_in(outcome["release"])
    assert b"abebe@example.com" not in released
    assert b"911 234 567" not in released


def test_a_release_has_each_tokens_count(train):
    lines = prose(400)
    data = write("b.txt", lines)
    dedupe = {"remove": "none", "heldout": 0}
    release = train("--data", data, name="b", recipe="gpt2", dedupe=dedupe, normalize__defaults=False)["release"]
    with Path(release, "vocab.tsv").open(encoding="utf-8", newline="") as file:
        _header, *rows = csv.reader(file, delimiter="\t")
    listed = [int(row[-1]) for row in rows]

    tokenizer = fidelbpe.load(release)
    actual = Counter()
    for ids in tokenizer.encode_batch(lines):
        actual.update(ids)
    assert listed == [actual[number] for number in range(tokenizer.vocab_size)]


@pytest.mark.filterwarnings("ignore:The corpus is too small")
@pytest.mark.parametrize("recipe", CLEAN_RECIPES)
def test_no_part_of_a_contact_is_learned(train, recipe):
    contacts = "zerihun.wolde@qmail.com ፐፑፒ.ፐፑፒ@qmail.com https://t.me/zerihun +251\u00a0987\u00a0654\u00a0987"
    lines = [f"{line} {contacts}" for line in prose(60)]
    outcome = train("--data", write("a.txt", lines), recipe=recipe, vocab_size=4000)
    from_the_pipeline = fidelbpe.load(outcome["release"])
    from_python = fidelbpe.train(lines, vocab_size=4000, recipe=recipe)
    for tokenizer in (from_the_pipeline, from_python):
        tokens = [token.decode(errors="ignore") for token in tokenizer.backend.vocabulary]
        assert [token for token in tokens if re.search("zer|wol|qm|ፐፑ|987", token)] == []
