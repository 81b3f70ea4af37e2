"""The step that decides how to read a file: what it decides, what it says, and the settings that replace its parts."""

import itertools
import json
from pathlib import Path

import datasets
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import fidelbpe
from fidelbpe import InputError
from fidelbpe.corpus.read import in_memory
from fidelbpe.corpus.read.records import ReadingLog
from tests.corpus.test_reading import LINES, ONE, THREE, TWO, read, spreadsheet
from tests.support import read_jsonl, sample, write, write_jsonl

ENGLISH = sample("eng")[:12]
WORDS_OF_LINES = [word for word in " ".join(LINES).split() if word.isalpha()]
WORDS = list(dict.fromkeys(WORDS_OF_LINES))[:12]
GLOSSARY = dict(zip(WORDS, ENGLISH, strict=True))


def write_json(value):
    return write("a.json", [json.dumps(value, ensure_ascii=False)])


def test_the_run_prints_the_layout(cli):
    write("a.csv", ["Export", "", "id;Text;label", f"1;{ONE};news", f"2;{TWO};news"])
    said = cli("prepare", "--data", "a.csv", "--output", "out.txt").err
    assert "read as csv, delimiter ';', header in line 3; text from 'Text'; left out 'id', 'label'" in said


@pytest.mark.parametrize("texts", [LINES, ENGLISH], ids=["amharic", "english"])
@pytest.mark.parametrize("delimiter", ",;\t|")
@pytest.mark.parametrize(
    "titles", [[], [("A list of sentences from the news, 2024",)], [("ዜና",), (), ("Date", "2024")]]
)
@pytest.mark.parametrize("header", [("text",), ("Sentence",), ("", "text"), ("no", "passage"), ("TEXT", "id", "topic")])
def test_a_table_gives_its_text_however_it_was_saved(texts, delimiter, titles, header):
    def row_of(number, text):
        cells = {"": number, "no": number, "id": f"d-{number}", "topic": "news"}
        return [cells.get(name, text) for name in header]

    body = [row_of(number, text) for number, text in enumerate(texts)]
    rows = [*titles, header, *body]
    if len(header) == 1 and delimiter != ",":
        # With one column the delimiter would be nowhere in the file, and a comma in a text would look like it.
        rows = [[*row, ""] for row in rows]
    path = write("a.csv", [spreadsheet(rows, delimiter)])
    assert read(path) == texts


@pytest.mark.parametrize(
    ("name", "lines", "expected"),
    [
        pytest.param("a.csv", ['id, "text"', f'1, "{ONE}"', f'2, "{TWO}"'], [ONE, TWO], id="a space before each quote"),
        pytest.param(
            "a.csv",
            ["text", f"{ONE},{TWO}", f"{TWO},{THREE}"],
            [f"{ONE},{TWO}", f"{TWO},{THREE}"],
            id="one column with bare commas",
        ),
        pytest.param(
            "a.csv", [f"{ONE}, {TWO}", f"{TWO}, {THREE}"], [f"{ONE}, {TWO}", f"{TWO}, {THREE}"], id="commas of prose"
        ),
        pytest.param(
            "a.csv",
            [f"{ONE} 1,500 ብር", f"{TWO} 2,000 ብር"],
            [f"{ONE} 1,500 ብር", f"{TWO} 2,000 ብር"],
            id="commas in numbers",
        ),
        pytest.param(
            "a.csv", ["sep=;", f"1;{ONE},{TWO}", f"2;{TWO},{ONE}"], [f"{ONE},{TWO}", f"{TWO},{ONE}"], id="a sep= line"
        ),
        pytest.param(
            "a.csv",
            [f"1;{ONE}, {TWO}", f"2;{TWO}, {ONE}"],
            [f"{ONE}, {TWO}", f"{TWO}, {ONE}"],
            id="semicolons, and commas of prose",
        ),
        pytest.param(
            "a.csv", ["ጥያቄ,መልስ", f"{ONE},{TWO}", f"{TWO},{THREE}"], [ONE, TWO, TWO, THREE], id="an Amharic header"
        ),
        pytest.param("a.csv", [f"{ONE},text", f"{TWO},image"], [ONE, TWO], id="no header, and a cell that says text"),
        pytest.param("a.txt", ["Export", "id;text", f"1;{ONE}", f"2;{TWO}"], [ONE, TWO], id="a table named txt"),
        pytest.param(
            "a.txt", [f"LJ-{number}|{line}" for number, line in enumerate(LINES)], LINES, id="an id and a bar"
        ),
        pytest.param(
            "a.txt",
            [f"{WORDS[0]}\t{ENGLISH[0]}", f"{WORDS[1]}\t{ENGLISH[1]}"],
            [WORDS[0], ENGLISH[0], WORDS[1], ENGLISH[1]],
            id="a glossary",
        ),
        pytest.param(
            "a.txt", ["1 ሰላም", "2 ነው", "", "1 ደህና", "2 ነኝ"], ["ሰላም ነው", "ደህና ነኝ"], id="a numbered word on each line"
        ),
        pytest.param(
            "a.csv", ["id,text", f'1,"{ONE} \\"ሀ\\", {TWO}"'], [f'{ONE} "ሀ", {TWO}'], id="quotes escaped by a backslash"
        ),
        pytest.param(
            "a.csv",
            ["id,text", f'1,"{ONE} \\""ሀ"" {TWO}"'],
            [f'{ONE} \\"ሀ" {TWO}'],
            id="a backslash before a doubled quote",
        ),
        pytest.param(
            "a.csv",
            ["'id','text'", f"'1','{ONE}, ''ሀ'' ለ'", f"'2','{TWO}'"],
            [f"{ONE}, 'ሀ' ለ", TWO],
            id="single quotes",
        ),
        pytest.param(
            "a.txt",
            ["notes, text, and images", "were kept, he said", *ENGLISH],
            ["notes, text, and images", "were kept, he said", *ENGLISH],
            id="prose that looks like a header",
        ),
        pytest.param(
            "a.jsonl",
            [json.dumps({"body": line, "image": {"text": "by AP"}}) for line in LINES],
            LINES,
            id="a short field named text",
        ),
        pytest.param(
            "a.conll", ["O\tሰላም", "B-LOC\tአዲስ", "", "O\tደህና"], ["ሰላም አዲስ", "ደህና"], id="the tag before the word"
        ),
        pytest.param(
            "a.conll",
            ["# id 7", "#ሰላም O", "# O", "2016 B-DATE", "ነው O"],
            ["#ሰላም # 2016 ነው"],
            id="a comment and words with a hash",
        ),
        pytest.param("a.conll", ["doc_1 0 ሰላም NN", "doc_1 1 ነው VB"], ["ሰላም ነው"], id="a document id before the word"),
    ],
)
def test_layouts(name, lines, expected):
    assert read(write(name, lines)) == expected


def test_two_likely_delimiters_are_refused_until_one_is_named(cli):
    path = write("a.csv", [f"{number};{line}|{line}" for number, line in enumerate(LINES)])
    with pytest.raises(InputError, match=r"';' or by '\|'.*input\.delimiter"):
        read(path)
    assert read(path, delimiter="semicolon") == [f"{line}|{line}" for line in LINES]

    cli("prepare", "--data", path, "--output", "out.jsonl", "--set", "input.delimiter=|", "--column", "column2")
    assert [row["text"] for row in read_jsonl("out.jsonl")] == LINES


def test_two_likely_headers_are_refused_until_one_is_named():
    path = write("a.csv", ["english,oromo", "word,name", "water,bishaan", "house,mana"])
    with pytest.raises(InputError, match=r"line 2 or 1.*input\.header"):
        read(path)
    assert read(path, header=1) == ["word", "name", "water", "bishaan", "house", "mana"]
    assert read(path, header=False)[:2] == ["english", "oromo"]


def test_a_delimiter_makes_a_table_of_a_text_file_or_keeps_it_from_being_one():
    with_tildes = write("a.txt", [f"7~{ONE}", f"8~{TWO}"])
    assert read(with_tildes, delimiter="~") == [ONE, TWO]

    lines = [f"{ONE}\t{TWO}", f"{TWO}\t{THREE}"]
    with_tabs = write("b.txt", lines)
    assert read(with_tabs, delimiter="none") == lines


def test_a_delimiter_that_the_file_lacks_is_refused():
    path = write("a.csv", ["id,text", f"1,{ONE}", f"2,{TWO}"])
    with pytest.raises(InputError, match="another character parts its cells"):
        read(path, delimiter=";")


@pytest.mark.parametrize("setting", ["input.delimiter=ab", "input.header=-1", "input.header=first"])
def test_an_impossible_setting_is_refused(cli, corpus, setting):
    key, _ = setting.split("=")
    error = cli("prepare", "--data", corpus, "--output", "out.txt", "--set", setting, code=2).err
    assert key in error


def message(text):
    """As Telegram exports one."""
    return {"id": 1, "from": "A Reader", "text": text, "text_entities": [{"type": "plain", "text": text}]}


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        pytest.param(
            {
                "about": ENGLISH[0] + ENGLISH[1],
                "chats": {
                    "list": [
                        {"name": "የዜና ቻናል", "messages": [message(ONE)]},
                        {"name": "ሌላ ቻናል", "messages": [message(TWO)]},
                    ]
                },
            },
            [ONE, TWO],
            id="Telegram",
        ),
        pytest.param([{"text": ONE, "title": THREE, "replies": [{"text": TWO}]}], [ONE, TWO], id="replies"),
        pytest.param(
            [{"messages": [{"content": ONE}, {"content": [{"type": "text", "text": TWO}]}]}],
            [ONE, TWO],
            id="a chat with parts",
        ),
        pytest.param(
            {"data": [{"context": ONE + TWO, "qas": [{"answers": [{"text": ONE[:12]}]}]}]},
            [ONE + TWO, ONE[:12]],
            id="SQuAD",
        ),
        pytest.param(
            {"id": {"0": 1, "1": 2}, "text": {"0": ONE, "1": TWO}}, [ONE, TWO], id="columns as pandas writes them"
        ),
        pytest.param(
            {"7": {"text": ONE, "title": THREE}, "8": {"text": TWO, "title": THREE}}, [ONE, TWO], id="records by id"
        ),
        pytest.param({f"key_{number}": line for number, line in enumerate(LINES * 3)}, LINES * 3, id="texts by key"),
        pytest.param(GLOSSARY, list(itertools.chain(*GLOSSARY.items())), id="a glossary"),
        pytest.param([["id", "text"], [1, ONE], [2, TWO]], [ONE, TWO], id="rows under a header"),
        pytest.param({"name": "My corpus", "sentences": LINES}, LINES, id="a list of sentences"),
        pytest.param(
            [{"body": line, "date": f"Monday the {day}th of May 2024 at 10:00"} for day, line in enumerate(LINES)],
            LINES,
            id="long dates",
        ),
    ],
)
def test_nested_records(value, expected):
    assert read(write_json(value)) == expected


def test_much_prose_in_a_field_that_is_left_out_gets_a_warning():
    reading_log = ReadingLog()
    path = write_jsonl("a.jsonl", [{"text": line[:9], "article": line * 3} for line in LINES])
    read(path, reading_log)
    [warning] = reading_log.warnings
    assert "'article'" in warning
    assert "--column" in warning


# Keeping other fields.

POSTS = [
    {"id": number, "text": line, "meta": {"url": f"https://a.example/{number}"}, "good": number > 5}
    for number, line in enumerate(LINES)
]


@pytest.mark.parametrize("output", ["out.jsonl", "out.parquet"])
@pytest.mark.parametrize("kind", ["jsonl", "parquet", "arrow"])
def test_kept_fields_reach_the_output_with_their_types(cli, kind, output):
    table = pl.DataFrame([*POSTS, POSTS[0]])
    writers = {"jsonl": table.write_ndjson, "parquet": table.write_parquet, "arrow": table.write_ipc}
    writers[kind](f"a.{kind}")
    write("b.txt", ENGLISH[:1])

    cli("prepare", "--data", f"a.{kind}", "b.txt", "--output", output, "--set", "input.keep=[meta.url, Good, id]")

    written = pl.read_ndjson(output) if output.endswith("jsonl") else pl.read_parquet(output)
    from_posts = [(post["text"], post["meta"]["url"], post["good"], post["id"]) for post in POSTS]
    from_plain_text = (ENGLISH[0], None, None, None)
    assert written.select("text", "meta.url", "Good", "input_id").rows() == [*from_posts, from_plain_text]


def test_each_document_keeps_the_nearest_value(cli):
    chats = [{"name": "a", "messages": [{"date": "1", "text": ONE}, {"date": "2", "text": TWO}]}]
    path = write_json({"chats": {"list": chats}})
    cli("prepare", "--data", path, "--output", "out.jsonl", "--set", "input.keep=[name,date]")
    assert [(row["name"], row["date"]) for row in read_jsonl("out.jsonl")] == [("a", "1"), ("a", "2")]


def test_a_kept_field_that_no_file_has_is_refused(cli):
    write("a.csv", ["text,label", f"{ONE},news"])
    error = cli("prepare", "--data", "a.csv", "--output", "out.jsonl", "--set", "input.keep=lable", code=2).err
    assert "Did you mean 'label'?" in error
    assert not Path("out.jsonl").exists()


def test_kept_fields_do_not_disturb_training(train, corpus):
    write_jsonl(corpus / "posts.jsonl", POSTS)
    plain = train("--data", corpus)
    with_kept_field = train("--data", corpus, input={"keep": ["good"]})
    assert with_kept_field["version"] == plain["version"]


# In Python.

COLUMNS = {"id": list(range(len(LINES) + 1)), "body": [*LINES, None]}
TABLES = {
    "polars frame": pl.DataFrame(COLUMNS),
    "polars lazy frame": pl.LazyFrame(COLUMNS),
    "polars series": pl.Series(COLUMNS["body"]),
    "pandas frame": pd.DataFrame(COLUMNS),
    "pandas series": pd.Series(COLUMNS["body"]),
    "arrow table": pa.table(COLUMNS),
    "arrow array": pa.array(COLUMNS["body"]),
    "dataset": datasets.Dataset.from_dict(COLUMNS),
    "iterable dataset": datasets.Dataset.from_dict(COLUMNS).to_iterable_dataset(),
}


@pytest.mark.parametrize("kind", TABLES)
def test_a_table_in_memory_gives_its_text(kind):
    texts = in_memory.texts(TABLES[kind], (), warn=print)
    assert [text for text in texts if text] == LINES


def test_train_takes_a_data_frame_and_says_what_it_left_out():
    frame = pd.DataFrame({"text": sample(), "title": "the same title"})
    with pytest.warns(UserWarning, match="text from 'text'; left out 'title'"):
        from_frame = fidelbpe.train(frame, vocab_size=400)
    from_list = fidelbpe.train(sample(), vocab_size=400)
    assert from_frame.backend.data == from_list.backend.data

    splits = datasets.DatasetDict(train=datasets.Dataset.from_pandas(frame))
    with pytest.raises(InputError, match=r"several splits.*'train'"):
        fidelbpe.train(splits)


def test_train_says_what_it_left_out_of_a_file_and_can_take_it_whole():
    lines = [f"news\t{line}" for line in sample()]
    path = write("a.txt", lines)
    with pytest.warns(UserWarning, match="a.txt: read as tsv.*left out 'column1'"):
        fidelbpe.train(files=[path], vocab_size=400)

    from_whole_file = fidelbpe.train(files=[path], vocab_size=400, input={"format": "txt"})
    from_list = fidelbpe.train(lines, vocab_size=400)
    assert from_whole_file.backend.data == from_list.backend.data


def test_lists_in_a_pandas_frame_are_read():
    frame = pl.DataFrame({"title": ["a b"], "text": [[ONE, TWO]]}).to_pandas()
    assert list(in_memory.texts(frame, (), warn=print)) == [ONE, TWO]
