"""Files that hold other files, and the formats that come with a library of their own."""

import bz2
import io
import lzma
import tarfile
import zipfile
from pathlib import Path

import docx
import openpyxl
import pytest

from fidelbpe import InputError
from fidelbpe.corpus.read import containers, formats
from tests.corpus.test_reading import LINES, ONE, THREE, TWO, read
from tests.support import write

TEXT = "".join(f"{line}\n" for line in LINES).encode()


def zipped(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def write_bytes(name, data):
    Path(name).write_bytes(data)
    return name


@pytest.mark.parametrize(("suffix", "compress"), [("xz", lzma.compress), ("bz2", bz2.compress)])
def test_every_stream_is_read_and_a_damaged_later_one_is_refused(suffix, compress):
    stream = compress(TEXT)
    two_streams = write_bytes(f"a.txt.{suffix}", stream * 2)
    assert read(two_streams) == LINES * 2

    damaged_stream = b"\x01" + stream[1:]
    second_is_damaged = write_bytes(f"b.txt.{suffix}", stream + damaged_stream)
    with pytest.raises(InputError, match=f"b.txt.{suffix}"):
        read(second_is_damaged)


def test_padding_between_xz_streams_is_valid():
    padded_stream = lzma.compress(TEXT) + bytes(8)
    path = write_bytes("a.txt.xz", padded_stream * 2)
    assert read(path) == LINES * 2


def test_a_members_name_decides_nothing_about_where_it_is_written(tmp_path):
    text_file = write("a.txt", LINES)
    link = tarfile.TarInfo("link.txt")
    link.type = tarfile.SYMTYPE
    link.linkname = str(tmp_path / "a.txt")
    Path("in").mkdir()
    with tarfile.open("in/a.tar.gz", "w:gz") as archive:
        archive.add(text_file, arcname="../escaped.txt")
        archive.addfile(link)

    assert read("in/a.tar.gz") == LINES
    assert not list(tmp_path.rglob("escaped.txt"))


def test_archives_have_a_limit_on_nesting():
    one_deep = zipped({"a.txt": TEXT})
    two_deep = zipped({"in.zip": one_deep})
    three_deep = zipped({"in.zip": two_deep})
    assert read(write_bytes("two.zip", two_deep)) == LINES
    with pytest.raises(InputError, match="nested deeper"):
        read(write_bytes("three.zip", three_deep))


def test_archives_have_a_limit_on_expansion(monkeypatch):
    monkeypatch.setattr(containers, "ALWAYS_ALLOWED_BYTES", 1000)
    path = write_bytes("large.zip", zipped({"a.txt": b"a\n" * 1_000_000}))
    with pytest.raises(InputError, match="200 times its size"):
        read(path)


def test_xml_resolves_no_outside_entity():
    secret = write("secret.txt", [TWO]).absolute()
    write("a.xml", [f'<!DOCTYPE a [<!ENTITY e SYSTEM "{secret.as_uri()}">]>', f"<a><p>{ONE} &e;</p></a>"])
    with pytest.raises(InputError, match="entit"):
        read("a.xml")


def test_a_word_document_gives_its_paragraphs():
    document = docx.Document()
    for line in (ONE, "", TWO, THREE):
        document.add_paragraph(line)
    document.save("a.docx")
    assert read("a.docx") == [ONE, TWO, THREE]


def test_a_workbook_gives_its_cells():
    workbook = openpyxl.Workbook()
    sheet = workbook.active
    sheet.append(["ዜና 2016"])
    sheet.append([])
    sheet.append(["id", "Text"])
    for number, line in enumerate(LINES):
        sheet.append([number, line])
    workbook.save("a.xlsx")
    assert read("a.xlsx") == LINES


@pytest.mark.parametrize("name", ["corpus", "train.am", "dev.tir_Ethi"])
def test_plain_text_under_another_name_is_read_when_named(name):
    assert read(write(name, LINES)) == LINES


def test_tagged_text_can_be_read_raw():
    labelled_lines = [f"__label__news {line}" for line in LINES]
    path = write("a.txt", labelled_lines)
    assert read(path) == LINES
    assert read(path, format="txt") == labelled_lines


def test_a_pdf_gets_advice():
    path = write_bytes("a.pdf", b"%PDF-1.7\n")
    with pytest.raises(InputError, match="PDF"):
        read(path)


def test_a_missing_extra_gets_advice(monkeypatch):
    without_its_library = formats.FORMATS["xlsx"]._replace(library="not_installed")
    monkeypatch.setitem(formats.FORMATS, "xlsx", without_its_library)
    path = write_bytes("a.xlsx", zipped({"a": ""}))
    with pytest.raises(InputError, match=r"\[formats\]"):
        read(path)


def test_a_file_called_extra_is_not_taken_for_a_missing_extra():
    write("corpus/notes.extra", LINES)
    with pytest.raises(InputError, match="has nothing to read"):
        read("corpus")
