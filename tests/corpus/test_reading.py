"""Finding files, and reading text, JSON, tables and Parquet as people really save them."""

import csv
import gzip
import io
import json
import tracemalloc
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fidelbpe import InputError, storage
from fidelbpe.config.input import Input
from fidelbpe.corpus.find import listing
from fidelbpe.corpus.read import checking, decoding, reading
from fidelbpe.corpus.read.records import ReadingLog
from fidelbpe.storage import compression
from tests.support import CASES, sample, write, write_jsonl

EXPECTED = json.loads((CASES / "input.expected.json").read_text("utf-8"))
READING = json.loads((CASES / "reading.expected.json").read_text("utf-8"))
# Each of these cases may be read, or refused with the words in its `or_says`. The reader refuses them.
REFUSED = ("usfm_book.txt", "utterance_ids.txt", "sphinx_transcript.txt", "inline_tags.txt")
LINES = sample()[:12]
ONE, TWO, THREE = LINES[:3]
VERSE = ONE.replace(" ", "፡")


def read(path, reading_log=None, **options):
    """The documents of every file at the path. The options are the keys of `input`."""
    settings = Input(**options)
    reading_log = reading_log or ReadingLog()
    documents = []
    for file in listing.list_files(str(path), settings).files:
        for batch in reading.read(file, settings, reading_log):
            documents += batch["text"].to_pylist()
        checking.refuse_if_common([f"{file.name}: {found}" for found in reading_log.misreadings], reading_log.files)
    return documents


def spreadsheet(rows, separator=","):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator="\n").writerows(rows)
    return text.getvalue()


HEADER = ("id", "text", "label")
ROWS = [(number, line, "news") for number, line in enumerate(LINES)]
RECORDS = [{"id": 1, "text": line} for line in LINES]
# The content of a file that has LINES and nothing odd, by its extension.
CLEAN = {
    "txt": "\n".join(LINES),
    "jsonl": "\n".join(json.dumps(record) for record in RECORDS),
    "json": json.dumps(RECORDS, indent=1, ensure_ascii=False),
    "csv": spreadsheet([HEADER, *ROWS]),
    "tsv": spreadsheet([HEADER, *ROWS], separator="\t"),
}


@pytest.mark.parametrize("name", EXPECTED)
def test_known_hard_files(name):
    path = CASES / "input" / name
    expected = EXPECTED[name]
    if expected.get("refused"):
        with pytest.raises(InputError, match=name):
            read(path)
        return
    reading_log = ReadingLog()
    assert read(path, reading_log) == expected["texts"]
    assert [record.line for record in reading_log.bad] == expected.get("rejected_lines", [])


@pytest.mark.parametrize("name", READING)
def test_files_as_people_save_them(name):
    path = CASES / "reading" / name
    expected = READING[name]
    if name in REFUSED or expected.get("refused"):
        with pytest.raises(InputError, match=f"{name}: .*{expected.get('or_says', '')}"):
            read(path)
        return
    assert sorted_words(read(path)) == sorted_words(expected["texts"])


def sorted_words(texts):
    return sorted(" ".join(texts).split())


@pytest.mark.parametrize("kind", CLEAN)
@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n\r\n"), ("utf-8", "\r")]
)
def test_text_as_windows_and_notepad_save_it(kind, encoding, newline):
    path = Path(f"A.{kind.upper()}")
    content = CLEAN[kind].replace("\n", newline)
    path.write_bytes(content.encode(encoding))
    assert read(path) == LINES


@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize(
    "titles",
    [[], [("ዜና 2016",)], [("Export", "", ""), ("", "", "")], [("By", "Office", ""), ("Date", "2024-01-01", "")]],
)
@pytest.mark.parametrize("column", ["text", " TEXT ", "ጽሑፍ"])
def test_tables_as_excel_saves_them(separator, titles, column):
    header = ("id", column, "label")
    empty_row = ("", "", "")
    rows = [*titles, header, *ROWS[:4], empty_row, *ROWS[4:]]
    path = write("a.csv", [spreadsheet(rows, separator)])
    assert read(path) == LINES


@pytest.mark.parametrize(
    ("name", "lines", "expected"),
    [
        pytest.param("a.csv", ["Exported by,Office", "id,text", f"1,{ONE}"], [ONE], id="a title as wide as the header"),
        pytest.param("a.csv", ["body,kind", f"{ONE},text", f"{TWO},image"], [ONE, TWO], id="a cell that says text"),
        pytest.param("a.csv", ["Sr. No.,Sentence", f"1,{ONE}"], [ONE], id="a header with dots and spaces"),
        pytest.param("a.csv", ["id,text", f"1,{ONE}", "\ufeffid,text", f"1,{TWO}"], [ONE, TWO], id="two files joined"),
        pytest.param("a.csv", [*[","] * 300, "id,text", f"1,{ONE}"], [ONE], id="many empty rows first"),
        pytest.param("a.csv", [VERSE, TWO], [VERSE, TWO], id="no header and no spaces"),
        pytest.param("a.csv", ["id,parts", f"1,['{ONE}' '{TWO}']"], [ONE, TWO], id="a list as NumPy prints it"),
        pytest.param(
            "a.tsv", ["id\ttext", f'1\t"{ONE}', f'\t{TWO}"'], [f"{ONE}\n\t{TWO}"], id="a quoted cell with a tab"
        ),
        pytest.param(
            "a.jsonl",
            [json.dumps({"body": ONE, "categoryName": "local news", "createdAt": "May the first"})],
            [ONE],
            id="labels and dates with spaces",
        ),
    ],
)
def test_layouts_that_could_be_misread(name, lines, expected):
    assert read(write(name, lines)) == expected


def test_parquet_columns_of_other_types_do_no_harm():
    moment = pa.array([1700000000123456789], pa.timestamp("ns"))
    columns = {
        "at": moment,
        "post": pa.StructArray.from_arrays([moment, pa.array([ONE])], ["at", "body"]),
        "versions": pa.array([[("in Amharic", TWO)]], pa.map_(pa.string(), pa.string())),
        "raw": [THREE.encode()],
        "picture": [b"\x89PNG \xff and more"],
    }
    pq.write_table(pa.table(columns), "a.parquet")
    assert read("a.parquet") == [ONE, TWO, THREE]
    assert read("a.parquet", columns=["raw"]) == [THREE]


def test_two_parquet_columns_of_one_name_are_refused():
    table = pa.table([[ONE], [TWO]], names=["text", "text"])
    pq.write_table(table, "a.parquet")
    with pytest.raises(InputError, match="two columns named 'text'"):
        read("a.parquet")


def test_a_hidden_link_hides_no_folder():
    write("corpus/news/a.txt", [ONE])
    Path("corpus/.latest").symlink_to("news")
    assert read("corpus") == [ONE]


def test_a_hidden_folder_is_listed_under_its_own_path():
    write("corpus/news.old/a.txt", [ONE])
    write("corpus/news.old/.old/b.txt", [TWO])
    assert listing.list_files("corpus", Input()).passed_over == ["corpus/news.old/.old"]


def test_a_space_after_each_separator_is_not_text():
    path = write("a.csv", ["id, text", f"1, {ONE}", '2, "Yes, and no."'])
    assert read(path) == [ONE, "Yes, and no."]


def clean_bytes(kind):
    if kind != "parquet":
        return CLEAN[kind].encode()
    buffer = io.BytesIO()
    pl.DataFrame({"text": LINES}).write_parquet(buffer)
    return buffer.getvalue()


@pytest.mark.parametrize("method", compression.SUFFIXES)
@pytest.mark.parametrize("kind", [*CLEAN, "parquet"])
def test_every_format_may_be_compressed(kind, method):
    compressed = compression.compress(clean_bytes(kind), method, level=1)
    path = Path(f"a.{kind}{compression.SUFFIXES[method]}")
    path.write_bytes(compressed)
    assert read(path) == LINES

    path.write_bytes(compressed[:-20])
    with pytest.raises(InputError, match=rf"{path}: .*cut short"):
        read(path)


TEXT_THAT_STARTS_WITH_A_LETTER = st.text(min_size=1).filter(lambda text: text[0].isalpha())


@given(texts=st.lists(TEXT_THAT_STARTS_WITH_A_LETTER, min_size=1), block_bytes=st.integers(4, 40))
def test_block_boundaries_change_nothing(monkeypatch, texts, block_bytes):
    monkeypatch.setattr(decoding, "BLOCK_BYTES", block_bytes)
    records = [{"text": text, "n": 1.25} for text in texts]
    Path("a.json").write_text(json.dumps(records))
    assert read("a.json", format="json") == texts

    lines = [f"ሀ{number}\u2028ለ" for number in range(len(texts))]
    Path("a.txt").write_bytes("\r\n".join(lines).encode())
    assert read("a.txt") == lines


@pytest.mark.parametrize(
    ("document", "expected"), [("line", ["a", "b", "c"]), ("paragraph", ["a\nb", "c"]), ("file", ["a\nb\n\nc"])]
)
def test_a_document_is_a_line_a_paragraph_or_the_file(document, expected):
    path = write("a.txt", ["a", "b", "", "c"])
    assert read(path, document=document) == expected


@pytest.mark.parametrize(
    "record",
    [
        {"id": "a-1", "instruction": ONE, "response": TWO, "url": "https://example.org/a b"},
        {"messages": [{"role": "user", "content": ONE}, {"role": "assistant", "content": TWO}]},
        {"data": [{"paragraphs": [{"context": ONE, "qas": [{"id": "q 1", "question": TWO}]}]}]},
    ],
)
def test_prose_is_found_at_any_depth(record):
    assert read(write_jsonl("a.jsonl", [record])) == [ONE, TWO]
    assert read(write_jsonl("a.json", [record])) == [ONE, TWO]
    pl.DataFrame([record]).write_parquet("a.parquet")
    assert read("a.parquet") == [ONE, TWO]


def test_columns_are_named_by_dotted_paths_and_a_wrong_one_lists_them():
    path = write_jsonl("a.jsonl", [{"text": ONE, "ዜና": {"ርዕስ": TWO, "body": THREE}}])
    assert read(path) == [ONE]
    assert read(path, columns=["ዜና.ርዕስ"]) == [TWO]
    with pytest.raises(InputError, match=r"no column 'title'.*'text', 'ዜና.ርዕስ', 'ዜና.body'"):
        read(path, columns=["title"])


def test_another_encoding_is_a_setting():
    Path("a.txt").write_bytes("déjà vu".encode("cp1252"))
    assert read("a.txt", encoding="cp1252") == ["déjà vu"]
    with pytest.raises(InputError, match=r"a\.txt: it is not utf-8.*input\.encoding"):
        read("a.txt")


@pytest.mark.parametrize(("good", "bad", "fails"), [(5, 10, False), (5, 11, True), (400, 20, False), (300, 20, True)])
def test_too_many_bad_records_fail_the_file(good, bad, fails):
    empty = 3
    good_lines = [json.dumps({"text": ONE})] * good
    empty_lines = ['{"id": 1}'] * empty
    bad_lines = ["{broken"] * bad
    path = write("a.jsonl", good_lines + empty_lines + bad_lines)
    if fails:
        first_bad_line = good + empty + 1
        with pytest.raises(InputError, match=f"{bad} of its .* line {first_bad_line}"):
            read(path)
        return
    reading_log = ReadingLog()
    assert len(read(path, reading_log)) == good
    assert sum(map(len, reading_log.blank_lines)) == empty
    assert len(reading_log.bad) == bad


@pytest.mark.parametrize(
    ("name", "template"),
    [("a.txt", "%s"), ("a.jsonl", '{"text": "%s"}'), ("a.json", '[{"text": "%s"}]'), ("a.csv", "text\n%s")],
)
def test_a_record_of_50_mb_is_read_whole(name, template):
    text = "ሰላም " * 5_000_000
    path = write(name, [template % text])
    assert read(path) == [text]


@pytest.mark.parametrize("kind", ["txt", "jsonl", "json", "csv"])
def test_a_compressed_record_past_the_limit_is_refused_early(kind, monkeypatch):
    monkeypatch.setattr(decoding, "MAX_RECORD_CHARACTERS", 2_000_000)
    opening_quote = gzip.compress(b'"')
    ten_megabytes = gzip.compress(b"a" * 10**7)
    path = Path(f"a.{kind}.gz")
    path.write_bytes(opening_quote + ten_megabytes * 500)

    tracemalloc.start()
    with pytest.raises(InputError, match="line 1 is over the limit"):
        read(path)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < 50e6


@pytest.mark.parametrize("depth", [200, 100_000])
def test_deep_nesting_is_refused(depth):
    nested_record = '{"a":' * depth + '"b"' + "}" * depth
    path = write("a.jsonl", [nested_record])
    with pytest.raises(InputError, match="nested deeper"):
        read(path)


@pytest.mark.parametrize("kind", ["json", "jsonl"])
def test_json_named_txt_is_not_trained_on_as_syntax(kind):
    path = write("a.txt", [CLEAN[kind]])
    with pytest.raises(InputError, match="holds JSON"):
        read(path)


def test_folders_globs_and_urls(bucket):
    files = {"a.txt": ONE, "deep/b.txt": TWO, "README.md": THREE, ".git/c.txt": THREE}
    for root in ("corpus", f"{bucket}/corpus"):
        for name, line in files.items():
            storage.write(f"{root}/{name}", line.encode())
        assert read(root) == [ONE, TWO]
        assert read(f"{root}/**/[ab].txt") == [ONE, TWO]
        assert listing.list_files(root, Input()).passed_over == [f"{root}/.git", f"{root}/README.md"]


def test_a_glob_that_matches_files_and_their_folders_reads_each_file_once():
    write("corpus/a.txt", [ONE])
    write("corpus/deep/deeper/b.txt", [TWO])
    assert read("corpus/**") == [ONE, TWO]
