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

from fidelbpe import InputError
from fidelbpe.config.input import Input
from fidelbpe.corpus.find import listing
from fidelbpe.corpus.read import decoding, reading
from fidelbpe.corpus.read.records import Account
from fidelbpe.storage import compression
from tests.support import CASES, sample, write, write_jsonl

EXPECTED = json.loads((CASES / "input.expected.json").read_text("utf-8"))
LINES = sample()[:12]
ONE, TWO, THREE = LINES[:3]


def read(path, account=None, **options):
    settings, account = Input(**options), account or Account()
    files = listing.list_files(str(path), settings).files
    return [
        text for file in files for batch in reading.read(file, settings, account) for text in batch["text"].to_pylist()
    ]


def spreadsheet(rows, separator=","):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator="\n").writerows(rows)
    return text.getvalue()


ROWS = [("id", "text", "label"), *((number, line, "news") for number, line in enumerate(LINES))]
CLEAN = {
    "txt": "\n".join(LINES),
    "jsonl": "\n".join(json.dumps({"id": 1, "text": line}) for line in LINES),
    "json": json.dumps([{"id": 1, "text": line} for line in LINES], indent=1, ensure_ascii=False),
    "csv": spreadsheet(ROWS),
    "tsv": spreadsheet(ROWS, "\t"),
}


@pytest.mark.parametrize("name", EXPECTED)
def test_known_hard_files(name):
    account = Account()
    if EXPECTED[name].get("refused"):
        with pytest.raises(InputError, match=name):
            read(CASES / "input" / name)
        return
    assert read(CASES / "input" / name, account) == EXPECTED[name]["texts"]
    assert [bad.line for bad in account.bad] == EXPECTED[name].get("rejected_lines", [])


@pytest.mark.parametrize("kind", CLEAN)
@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n\r\n"), ("utf-8", "\r")]
)
def test_text_as_windows_and_notepad_save_it(kind, encoding, newline):
    Path(f"A.{kind.upper()}").write_bytes(CLEAN[kind].replace("\n", newline).encode(encoding))
    assert read(f"A.{kind.upper()}") == LINES


@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize(
    "above",
    [[], [("ዜና 2016",)], [("Export", "", ""), ("", "", "")], [("By", "Office", ""), ("Date", "2024-01-01", "")]],
)
@pytest.mark.parametrize("column", ["text", " TEXT ", "ጽሑፍ"])
def test_tables_as_excel_saves_them(separator, above, column):
    rows = [*above, ("id", column, "label"), *ROWS[1:5], ("", "", ""), *ROWS[5:]]
    assert read(write("a.csv", [spreadsheet(rows, separator)])) == LINES


VERSE = ONE.replace(" ", "፡")


@pytest.mark.parametrize(
    ("name", "lines", "expected"),
    [
        ("a.csv", ["Exported by,Office", "id,text", f"1,{ONE}"], [ONE]),
        ("a.csv", ["body,kind", f"{ONE},text", f"{TWO},image"], [ONE, TWO]),
        ("a.csv", ["Sr. No.,Sentence", f"1,{ONE}"], [ONE]),
        ("a.csv", ["id,text", f"1,{ONE}", "\ufeffid,text", f"1,{TWO}"], [ONE, TWO]),
        ("a.csv", [*[","] * 300, "id,text", f"1,{ONE}"], [ONE]),
        ("a.csv", [VERSE, TWO], [VERSE, TWO]),
        ("a.csv", ["id,parts", f"1,['{ONE}' '{TWO}']"], [ONE, TWO]),
        ("a.tsv", ["id\ttext", f'1\t"{ONE}', f'\t{TWO}"'], [f"{ONE}\n\t{TWO}"]),
        ("a.jsonl", [json.dumps({"body": ONE, "categoryName": "local news", "createdAt": "May the first"})], [ONE]),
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
    }
    pq.write_table(pa.table(columns), "a.parquet")
    assert read("a.parquet") == [ONE, TWO] and read("a.parquet", columns=["raw"]) == [THREE]
    pq.write_table(pa.table([[ONE], [TWO]], ["text", "text"]), "a.parquet")
    with pytest.raises(InputError, match="two columns named 'text'"):
        read("a.parquet")


def test_a_hidden_link_hides_no_folder():
    write("corpus/news/a.txt", [ONE])
    Path("corpus/.latest").symlink_to("news")
    assert read("corpus") == [ONE]


def test_a_space_after_each_separator_is_not_text():
    assert read(write("a.csv", ["id, text", f"1, {ONE}", '2, "Yes, and no."'])) == [ONE, "Yes, and no."]


@pytest.mark.parametrize("method", compression.SUFFIXES)
@pytest.mark.parametrize("kind", [*CLEAN, "parquet"])
def test_every_format_may_be_compressed(kind, method):
    pl.DataFrame({"text": LINES}).write_parquet("plain")
    data = CLEAN[kind].encode() if kind in CLEAN else Path("plain").read_bytes()
    path = Path(f"a.{kind}{compression.SUFFIXES[method]}")
    path.write_bytes(compression.compress(data, method, 1))
    assert read(path) == LINES
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(InputError, match=rf"{path}: .*cut short"):
        read(path)


@given(st.lists(st.text(min_size=1).filter(lambda text: text[0].isalpha()), min_size=1), st.integers(4, 40))
def test_block_boundaries_change_nothing(monkeypatch, texts, block):
    monkeypatch.setattr(decoding, "BLOCK_BYTES", block)
    Path("a.json").write_text(json.dumps([{"text": text, "n": 1.25} for text in texts]))
    assert read("a.json") == texts
    lines = [f"ሀ{number}\u2028ለ" for number in range(len(texts))]
    Path("a.txt").write_bytes("\r\n".join(lines).encode())
    assert read("a.txt") == lines


@pytest.mark.parametrize(
    ("document", "expected"), [("line", ["a", "b", "c"]), ("paragraph", ["a\nb", "c"]), ("file", ["a\nb\n\nc"])]
)
def test_a_document_is_a_line_a_paragraph_or_the_file(document, expected):
    assert read(write("a.txt", ["a", "b", "", "c"]), document=document) == expected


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
    path = write("a.jsonl", [json.dumps({"text": ONE})] * good + ['{"id": 1}'] * 3 + ["{broken"] * bad)
    account = Account()
    if fails:
        with pytest.raises(InputError, match=f"{bad} of its .* line {good + 4}"):
            read(path)
    else:
        assert (len(read(path, account)), len(account.empty), len(account.bad)) == (good, 3, bad)


@pytest.mark.parametrize(
    ("name", "frame"),
    [("a.txt", "%s"), ("a.jsonl", '{"text": "%s"}'), ("a.json", '[{"text": "%s"}]'), ("a.csv", "text\n%s")],
)
def test_a_record_of_50_mb_is_read_whole(name, frame):
    text = "ሰላም " * 5_000_000
    assert read(write(name, [frame % text])) == [text]


@pytest.mark.parametrize("kind", ["txt", "jsonl", "json", "csv"])
def test_a_compressed_record_past_the_limit_is_refused_early(kind, monkeypatch):
    monkeypatch.setattr(decoding, "MAX_RECORD_CHARACTERS", 2_000_000)
    Path(f"a.{kind}.gz").write_bytes(gzip.compress(b'"') + gzip.compress(b"a" * 10**7) * 500)
    tracemalloc.start()
    with pytest.raises(InputError, match="line 1 is over the limit"):
        read(f"a.{kind}.gz")
    assert tracemalloc.get_traced_memory()[1] < 50e6
    tracemalloc.stop()


@pytest.mark.parametrize("depth", [200, 100_000])
def test_deep_nesting_is_refused(depth):
    with pytest.raises(InputError, match="nested deeper"):
        read(write("a.jsonl", ['{"a":' * depth + '"b"' + "}" * depth]))


@pytest.mark.parametrize("kind", ["json", "jsonl"])
def test_json_named_txt_is_not_trained_on_as_syntax(kind):
    with pytest.raises(InputError, match="holds JSON"):
        read(write("a.txt", [CLEAN[kind]]))


def test_folders_globs_and_urls(bucket):
    from fidelbpe import storage

    for root in ("corpus", f"{bucket}/corpus"):
        for name, line in {"a.txt": ONE, "deep/b.txt": TWO, "notes.md": THREE, ".git/c.txt": THREE}.items():
            storage.write(f"{root}/{name}", line.encode())
        assert read(root) == read(f"{root}/**/[ab].txt") == [ONE, TWO]
        assert listing.list_files(root, Input()).passed_over == [f"{root}/.git", f"{root}/notes.md"]
