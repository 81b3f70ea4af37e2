"""E-mail addresses, web addresses and phone numbers, as patterns for Polars."""

import polars as pl

# A word boundary that counts only ASCII as letters, since Ge'ez script joins a preposition to a number, as in በ0911.
_EDGE = r"(?-u:\b)"
EMAIL = r"[A-Za-z0-9._%+-]+@[A-Za-z0-9-]+(?:\.[A-Za-z0-9-]+)+"
# It takes in a preposition that is joined to the address, which costs less than leaving a part of a name.
_EMAIL_IN_ANY_SCRIPT = r" ?[\w.%+'-]+@[\w-]+(?:\.[\w-]+)+"
WEB = rf"(?i:https?://|{_EDGE}www\.)[!-~]+"
# For a character class. Word processors and web pages keep a number on one line with no-break spaces and hyphens.
_SPACES = r"\p{Zs}"
_HYPHENS = r"\x{2010}\x{2011}\-"
PHONE = "|".join(
    [
        # With a plus and a country code: +251 91 123 4567.
        rf"\(?\+[0-9]{{1,3}}(?:[{_SPACES}{_HYPHENS}.()]{{0,2}}[0-9]){{7,12}}",
        # Ethiopia's or Eritrea's code with no plus: 251911234567.
        rf"{_EDGE}(?:00)?(?:251|291)(?:[{_SPACES}{_HYPHENS}.]?[0-9]){{7,9}}{_EDGE}",
        # Ten digits that start with a zero: 091 123 4567, then 09 11 23 45 67. Neither fits a date, 01-02-2016 10:30.
        rf"{_EDGE}0[1-9][0-9](?:[{_SPACES}{_HYPHENS}.]?[0-9]){{7}}{_EDGE}",
        rf"{_EDGE}0[1-9](?:[{_SPACES}{_HYPHENS}][0-9]{{2}}){{4}}{_EDGE}",
        # As in North America: (202) 555-0100.
        rf"(?:\([0-9]{{3}}\){_SPACES}?|{_EDGE}[0-9]{{3}}[{_HYPHENS}.])[0-9]{{3}}[{_SPACES}{_HYPHENS}.][0-9]{{4}}{_EDGE}",
    ]
)
# Every contact has one of these, which are found ten times as quickly.
_SIGN_OF_AN_ADDRESS = r"@|://|(?i:www\.)"
_SIGN_OF_A_PHONE = r"[0-9](?:.{0,2}[0-9]){4}"


def masked(texts: pl.Series) -> pl.Series:
    """The texts with a placeholder for each contact, so that a report can quote them."""
    texts = texts.str.replace_all(EMAIL, "[e-mail]")
    texts = texts.str.replace_all(WEB, "[link]")
    return texts.str.replace_all(PHONE, "[phone]")


def cut_out(texts: pl.Series) -> pl.Series:
    """The texts with a line break for each contact, so that no piece has a part of one or spans its place."""
    may_have_contact = texts.str.contains(_SIGN_OF_AN_ADDRESS) | texts.str.contains(_SIGN_OF_A_PHONE)
    rows = may_have_contact.arg_true()
    without_emails = texts.gather(rows).str.replace_all(_EMAIL_IN_ANY_SCRIPT, "\n")
    without_contacts = without_emails.str.replace_all(f" ?(?:{WEB}|{PHONE})", "\n")
    return texts.clone().scatter(rows, without_contacts)
