"""The check of what came out of a file."""

from pathlib import Path

import pytest

from fidelbpe import InputError
from tests.corpus.test_reading import LINES, read
from tests.support import MARATHI, RUSSIAN, prose, read_jsonl, sample, write, write_jsonl

MANY = prose(3000)


def tagged(line, tag):
    return " ".join(word + tag for word in line.split())


def misread(line, encoding):
    return line.encode().decode(encoding, "replace")


def assert_refused_unless_read_raw(lines, description):
    path = write("a.txt", lines)
    with pytest.raises(InputError, match=f"a.txt: .*{description}, such as .*input.format: txt"):
        read(path)
    assert read(path, format="txt") == path.read_text("utf-8").splitlines()


@pytest.mark.parametrize("tag", ["/NN", "_N", "/noun"])
@pytest.mark.parametrize("lines", [LINES, MANY], ids=["short", "long"])
def test_a_file_of_tagged_words_is_refused_unless_its_format_is_named(tag, lines):
    assert_refused_unless_read_raw([tagged(line, tag) for line in lines], "tags after words")


@pytest.mark.parametrize(
    ("template", "description"),
    [
        ("<seg id={number}>{line}</seg>", "markup"),
        ("&quot;{line}&quot;", "markup"),
        ("\\v {number} {line}", "markup"),
        ("{line!a}", "markup"),
        ("{{'body': {line!r}}}", "markup"),
        ("[b]{line}[/b]", "markup"),
        ("[[{line}]]", "wiki's markup"),
        ("[{line}](https://a.example)", "Markdown"),
        ("[00:{under_60:02}.50]{line}", "time codes"),
        ("0:{under_60:02}\n{line}", "time codes"),
        ("12/03/2023, 10:{under_60:02} - ሀ: {line}", "time codes"),
        ("{{{number}}}{{{later_number}}}{line}", "time codes"),
        ("tr_{number}_tr01001 {line}", "an id at the start"),
        ("{number:05} {line}", "an id at the start"),
        ("menu.item{number}={line}", "an id at the start"),
        ('( amh_{number} "{line}" )', "an id at the start"),
        ("{line} (rec_{number:03})", "an id at the end"),
    ],
)
@pytest.mark.parametrize("lines", [LINES, MANY], ids=["short", "long"])
def test_a_file_that_is_not_plain_text_is_refused_unless_its_format_is_named(template, description, lines):
    spoiled = []
    for number, line in enumerate(lines):
        spoiled.append(template.format(line=line, number=number, later_number=number + 9, under_60=number % 60))
    assert_refused_unless_read_raw(spoiled, description)


@pytest.mark.parametrize(
    "lines",
    [
        pytest.param([f"{number}. {line}" for number, line in enumerate(MANY)], id="a numbered list"),
        pytest.param(
            [f"'''{line}'''<br>" if number % 5 == 0 else line for number, line in enumerate(MANY)],
            id="markup in a fifth of the lines",
        ),
        pytest.param([f"COVID-19 {line}" for line in MANY], id="a word that looks like an id"),
        pytest.param([f"«{line}» “{line}” … ©" for line in MANY], id="typographic marks"),
        pytest.param(RUSSIAN * 9, id="Russian"),
        pytest.param(MARATHI * 9, id="Marathi"),
        pytest.param(
            ["Þú átt að færa þér bókina á morgun.", "Päivää, älä mene yöllä.", "Tôi đã ăn cơm với bà ấy."] * 9,
            id="Icelandic, Finnish, Vietnamese",
        ),
        pytest.param(
            ["L’été à São Tomé, c’était ÉNORME!", "¿Qué pasó? ¡Él está aquí!", "Größe: 5 m², 20 °C, 3 µm"] * 9,
            id="French, Spanish, German",
        ),
        pytest.param(
            ["Ðevi sia ɖe ɖo ŋku eɖokui dzi.", "Ọmọ náà ti lọ sí ilé-ìwé.", "Is a < b and c > d, or AT&T/IBM?"] * 9,
            id="Ewe, Yoruba, English",
        ),
    ],
)
def test_prose_with_stray_marks_or_in_another_language_is_read(lines):
    assert read(write("a.txt", lines)) == lines


@pytest.mark.parametrize("encoding", ["cp1252", "latin-1", "mac_roman", "cp437", "cp1251"])
@pytest.mark.parametrize("lines", [MANY, ["Le café est déjà prêt, à côté du marché."] * 30])
def test_utf8_that_was_read_in_another_encoding_is_refused(encoding, lines):
    half_spoiled = [misread(line, encoding) if number % 2 else line for number, line in enumerate(lines)]
    path = write_jsonl("a.jsonl", [{"text": line} for line in half_spoiled])
    with pytest.raises(InputError, match="its encoding is wrong"):
        read(path)


def test_a_table_that_was_saved_without_its_letters_is_refused():
    Path("a.csv").write_bytes("\n".join(["text", *LINES]).encode("cp1252", "replace"))
    with pytest.raises(InputError, match="question marks"):
        read("a.csv")


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-32", "utf-32-be"])
def test_a_wide_encoding_is_read_when_named_and_refused_when_not(encoding):
    Path("a.txt").write_bytes("\n".join(sample("eng")).encode(encoding))
    assert read("a.txt", encoding=encoding) == sample("eng")
    with pytest.raises(InputError, match=r"input\.encoding"):
        read("a.txt")


def test_html_in_a_field_is_read_if_it_will_be_removed(cli):
    write_jsonl("a.jsonl", [{"text": f"<p>{line}</p>"} for line in LINES])
    command = ("prepare", "--data", "a.jsonl", "--output", "out.jsonl")
    error = cli(*command, code=2).err
    assert "normalize.html=true" in error
    assert "input.format: jsonl" in error

    cli(*command, "--set", "normalize.html=true")
    assert [row["text"] for row in read_jsonl("out.jsonl")] == LINES


@pytest.mark.parametrize(("clean_files", "code"), [(5, 2), (40, 0)])
def test_one_short_file_that_looks_misread_does_not_stop_a_large_folder(cli, clean_files, code):
    for number in range(clean_files):
        write(f"corpus/{number}.txt", [MANY[number]])
    write("corpus/odd.txt", [f"[[{line}]]" for line in LINES[:3]])
    result = cli("prepare", "--data", "corpus", "--output", "out.txt", code=code)
    assert "odd.txt: 100%" in result.err


def test_a_long_document_is_checked_past_its_start():
    garbled = [misread(line, "cp1252") for line in MANY[10:200]]
    path = write("a.txt", MANY[:10] + garbled)
    with pytest.raises(InputError, match="encoding is wrong"):
        read(path, document="file")
