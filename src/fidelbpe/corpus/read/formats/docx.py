"""Word documents: each paragraph, in the body and in its tables."""

import docx
from docx.oxml.ns import qn

from fidelbpe.corpus.read import containers
from fidelbpe.corpus.read.records import Account, Batches, LocalFile, counted


def read(file: LocalFile, account: Account) -> Batches:
    with containers.opened_zip(file, "Word document") as stream:
        paragraphs = docx.Document(stream).element.body.iter(qn("w:p"))
        # A paragraph's own `text` leaves out tracked insertions and content controls.
        runs = (paragraph.xpath("./w:r | ./*/w:r | ./w:sdt/*/w:r") for paragraph in paragraphs)
        yield from counted(("".join(run.text for run in some) for some in runs), account)
