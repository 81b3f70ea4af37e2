"""From a format's records to documents: survey the fields, choose those with the text, then read them."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence

from fidelbpe.corpus.read import fields
from fidelbpe.corpus.read.records import Account, Bad, Batches, Record, batched

Records = Iterator[Record | Bad]


def read(records: Callable[[list[str]], Records], columns: Sequence[str], account: Account) -> Batches:
    """`records` starts from the top of the file each time, and adds its remarks to the list that it is given."""
    choice = choose(records([]), columns, account)
    return batched(chosen_texts(records(account.notes), choice, account))


def choose(records: Records, columns: Sequence[str], account: Account) -> fields.Choice:
    choice = fields.choose((record for record in records if isinstance(record, Record)), columns)
    account.add_fields(choice.taken, choice.left_out)
    return choice


def chosen_texts(records: Iterable[Record | Bad], choice: fields.Choice, account: Account) -> Iterator[tuple[int, str]]:
    elsewhere = Counter[str]()
    for record in records:
        account.records += 1
        if isinstance(record, Bad):
            account.bad.append(record)
            continue
        found = [text for path, text in fields.leaves(record) if choice.takes(path)]
        if not found:
            elsewhere.update({path for path, text in fields.leaves(record) if fields.is_sentence(text)})
        try:
            for text in found:
                text.encode()
        except UnicodeEncodeError:
            account.bad.append(Bad(record.line, "half of a surrogate pair"))
        else:
            yield from ((record.line, text) for text in found or [""])
    for path, count in sorted(elsewhere.items(), key=lambda item: (-item[1], item[0]))[:3]:
        account.notes.append(f"{count:,} record(s) counted as empty have text in {path!r}, which --column can add")
