"""What the report shows of a corpus's drops and of its cleaning, with the reasons in plain words."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from fidelbpe.config.settings import Config
from fidelbpe.corpus.audit import SourceAudit
from fidelbpe.corpus.clean.normalization import DESCRIPTIONS
from fidelbpe.corpus.dedupe.duplicates import REASONS, SHORTEST_QUOTED_LINE, Verdict
from fidelbpe.corpus.drop_places import DropDetail
from fidelbpe.corpus.read import reading
from fidelbpe.corpus.shards import BAD_RECORD, RuleEffect
from fidelbpe.text import hard_to_see, language_codes, prefixes

_OTHER_LANGUAGE = re.compile(r"in another language \((.*)\)")


@dataclass(frozen=True)
class Drop:
    source: str
    reason: str
    documents: int
    explanation: str
    example: str | None
    detail: DropDetail | None


@dataclass(frozen=True)
class Cleaning:
    source: str
    rule: str
    documents: int
    # The rule turned lead + old + tail into lead + new + tail.
    lead: str
    old: str
    new: str
    tail: str

    @property
    def names(self) -> str:
        """The change by its characters' names, since the two sides often look the same."""
        return hard_to_see.change_in_words(self.old, self.new)


def drops(audits: Sequence[SourceAudit], config: Config) -> list[Drop]:
    found = []
    for audit in audits:
        for reason, count in audit.dropped.items():
            example = audit.drop_examples.get(reason)
            detail = audit.drop_details.get(reason)
            found.append(Drop(audit.name, reason, count, _explanation(reason, config), example, detail))
    return found


def _explanation(reason: str, config: Config) -> str:
    settings = config.normalize
    explanations = {
        "empty": "The record has no text, or only whitespace.",
        "empty after cleaning": "Nothing but whitespace was left after the cleaning rules.",
        "too short": f"It has fewer characters than normalize.min_length, which is {settings.min_length}.",
        "too long": f"It has more characters than normalize.max_length, which is {settings.max_length}.",
        f"too little {settings.script}": (
            f"Under {settings.min_script_share:.0%} of its letters are {settings.script}, "
            "which is the limit in normalize.min_script_share."
        ),
        REASONS[Verdict.EXACT]: (
            "An earlier document has the same text, apart from punctuation, spacing and letters that sound alike."
        ),
        REASONS[Verdict.NEAR]: (
            f"An earlier document shares about {config.dedupe.threshold:.0%} or more of its runs of five characters, "
            "which is the limit in dedupe.threshold."
        ),
        REASONS[Verdict.EVALUATION]: (
            "It is a copy of a document in evaluate.files, or has one of their lines of "
            f"{SHORTEST_QUOTED_LINE} characters or more. Training on it would flatter the figures."
        ),
    }
    if reason in explanations:
        return explanations[reason]
    if reason.startswith(BAD_RECORD):
        limits = f"over {reading.MAX_BAD_RECORDS} of its records, and over {reading.MAX_BAD_SHARE:.0%},"
        return f"The record can't be parsed. A file is refused if {limits} are bad."
    other_language = _OTHER_LANGUAGE.fullmatch(reason)
    if other_language:
        wanted = ", ".join(language_codes.name_of(lang) for lang in settings.languages)
        return f"Its language is {language_codes.name_of(other_language[1])}, and normalize.languages keeps {wanted}."
    # The other reasons are the signs of junk, and each has its limit in it.
    return "normalize.quality takes this for a sign of a page that is not prose."


def cleanings(audits: Sequence[SourceAudit]) -> list[Cleaning]:
    examples = []
    for audit in audits:
        for rule, effect in audit.rules.items():
            examples.append(_cleaning(audit.name, rule, effect))
    return examples


def _cleaning(source: str, rule: str, effect: RuleEffect) -> Cleaning:
    """Single out what the rule changed, by cutting off the start and the end that it left alone."""
    lead = prefixes.shared(effect.before, effect.after)
    old = effect.before.removeprefix(lead)
    new = effect.after.removeprefix(lead)
    reversed_tail = prefixes.shared(old[::-1], new[::-1])
    tail = reversed_tail[::-1]
    return Cleaning(
        source=source,
        rule=DESCRIPTIONS[rule],
        documents=effect.documents,
        lead=lead,
        old=old.removesuffix(tail),
        new=new.removesuffix(tail),
        tail=tail,
    )
