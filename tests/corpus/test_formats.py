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


def saved(name, data):
    Path(name).write_bytes(data)
    return name


@pytest.mark.parametrize(("suffix", "compress"), [("xz", lzma.compress), ("bz2", bz2.compress)])
def test_every_stream_is_read_and_a_damaged_later_one_is_refused(suffix, compress):
    stream = compress(TEXT)
    assert read(saved(f"a.txt.{suffix}", stream * 2)) == LINES * 2
    with pytest.raises(InputError, match=f"b.txt.{suffix}"):
        read(saved(f"b.txt.{suffix}", stream + b"\x01" + stream[1:]))


def test_padding_between_xz_streams_is_valid():
    assert read(saved("a.txt.xz", (lzma.compress(TEXT) + bytes(8)) * 2)) == LINES * 2


def test_a_members_name_decides_nothing_about_where_it_is_written(tmp_path):
    Path("in").mkdir()
    with tarfile.open("in/a.tar.gz", "w:gz") as archive:
        archive.add(write("a.txt", LINES), "../escaped.txt")
        link = tarfile.TarInfo("link.txt")
        link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path / "a.txt")
        archive.addfile(link)
    assert read("in/a.tar.gz") == LINES
    assert not list(tmp_path.rglob("escaped.txt"))


def test_archives_have_limits_on_nesting_and_expansion(monkeypatch):
    twice = zipped({"in.zip": zipped({"a.txt": TEXT})})
    assert read(saved("two.zip", twice)) == LINES
    with pytest.raises(InputError, match="nested deeper"):
        read(saved("three.zip", zipped({"in.zip": twice})))
    monkeypatch.setattr(containers, "ALWAYS_ALLOWED_BYTES", 1000)
    with pytest.raises(InputError, match="200 times its size"):
        read(saved("large.zip", zipped({"a.txt": b"a\n" * 1_000_000})))


def test_xml_resolves_no_outside_entity():
    secret = write("secret.txt", [TWO]).absolute()
    write("a.xml", [f'<!DOCTYPE a [<!ENTITY e SYSTEM "{secret.as_uri()}">]>', f"<a><p>{ONE} &e;</p></a>"])
    with pytest.raises(InputError, match="entit"):
        read("a.xml")


def test_a_word_document_gives_its_paragraphs_and_a_workbook_its_cells():
    document, book = docx.Document(), openpyxl.Workbook()
    for row in (["ዜና 2016"], [], ["id", "Text"], *enumerate(LINES)):
        book.active.append(row)
    for line in (ONE, "", TWO, THREE):
        document.add_paragraph(line)
    document.save("a.docx")
    book.save("a.xlsx")
    assert (read("a.docx"), read("a.xlsx")) == ([ONE, TWO, THREE], LINES)


@pytest.mark.parametrize("name", ["corpus", "train.am", "dev.tir_Ethi"])
def test_plain_text_under_another_name_is_read_when_named(name):
    assert read(write(name, LINES)) == LINES


def test_tagged_text_can_be_read_raw():
    lines = [f"__label__news {line}" for line in LINES]
    assert (read(write("a.txt", lines)), read("a.txt", format="txt")) == (LINES, lines)


def test_a_pdf_and_a_missing_extra_get_advice(monkeypatch):
    with pytest.raises(InputError, match="PDF"):
        read(saved("a.pdf", b"%PDF-1.7\n"))
    monkeypatch.setitem(formats.FORMATS, "docx", formats.FORMATS["docx"]._replace(library="not_installed"))
    with pytest.raises(InputError, match=r"\[formats\]"):
        read(saved("a.docx", zipped({"a": ""})))
