"""The text of HTML: of a whole page without its frame, or of a snippet.

A page's *frame* is what is around its own text: menus, footers, comments and the like. It is known by the names of its
elements, and by lines that are only links.
"""

import re
from collections import Counter
from dataclasses import dataclass, field
from html.parser import HTMLParser

from fidelbpe.corpus.read.records import ReadingLog

_HIDDEN_TAGS = {"script", "style", "title", "template", "svg", "select", "button", "noscript", "iframe", "rt", "rp"}
# These hold no paragraph or heading, so one shows that their end tag is missing.
_SMALL_HIDDEN_TAGS = {"select", "button", "rt", "rp"}
_PARAGRAPH_TAGS = {"p", "h1", "h2", "h3"}
# These must have an end tag, so they can be trusted to say where a part of the page ends.
_CONTAINER_TAGS = {"div", "section", "article", "main", "nav", "aside", "header", "footer", "ul", "ol", "table", "form"}
_OTHER_BLOCK_TAGS = (
    "p br hr li dl dt dd tr td th caption h1 h2 h3 h4 h5 h6 blockquote pre address center dir menu figure figcaption "
    "details summary fieldset legend body"
)
_BLOCK_TAGS = _CONTAINER_TAGS | set(_OTHER_BLOCK_TAGS.split())
_FRAME_TAGS = {"nav", "aside", "footer"}
_FRAME_NAME = re.compile(
    r"(?<![a-z])(?:nav(?:bar|igation|box)?|menu|sidebar|footer|breadcrumbs?|comments?|cookies?|share|social|related|"
    r"widget-area|banner|ads?|advert\w*|copyright|pagination|contentinfo|complementary)(?![a-z])"
)
# These classes say what a post is about or what a page has, as in "category-social" and "has-sidebar".
_DESCRIBING_CLASS = re.compile(r"(?<!\S)(?:category|tag|has|with|no)-\S+")
TAG = re.compile(r"</?[A-Za-z][\w:-]*(?:\s[^<>=]*=[^<>]*|\s*/?)>")

_LINK_LINE_SHARE = 0.8
# A part with more of the page's text than this is no frame, whatever it is called. Its end tag may be missing.
_MOST_IN_NAMED_FRAME = 0.5
_MOST_IN_TAGGED_FRAME = 0.9
# If the parts that are named like a frame have this much of the text together, their names mean something else.
_MOST_IN_ALL_NAMED_FRAMES = 0.9
# If <main> and <article> have this much of the text, what is outside them is frame.
_LEAST_IN_MAIN = 0.7


def main_text(page: str, reading_log: ReadingLog) -> str:
    parser = _parsed(page)
    prose = [line for line in parser.lines if not line.is_links()]
    _mark_frames(parser.parts, prose)
    own_lines = [line for line in prose if not line.part.is_frame]
    untagged_lines = [line for line in prose if not line.part.is_tagged_frame]
    if _length(own_lines) < (1 - _MOST_IN_ALL_NAMED_FRAMES) * _length(untagged_lines):
        own_lines = untagged_lines
    main_lines = [line for line in own_lines if line.part.is_main]
    if _length(main_lines) >= _LEAST_IN_MAIN * _length(own_lines):
        own_lines = main_lines

    own = set(own_lines)
    for line in parser.lines:
        if line not in own:
            reading_log.omit("menus, footers and lists of links", line.text)
    reading_log.omit("text in an element that is never closed", "".join(parser.hidden_pieces).strip())
    return "\n".join(line.text for line in own_lines)


def all_text(html: str) -> str:
    return "\n".join(line.text for line in _parsed(html).lines)


def without_tags(text: str) -> str:
    """A text that may be a snippet of HTML, as plain text."""
    return all_text(text) if TAG.search(text) else text


@dataclass(eq=False)
class _Part:
    """A container element, or the page itself."""

    tag: str
    parent: "_Part | None" = None
    most_as_frame: float = 0  # It is frame if it has less than this share of the page's text.
    is_main: bool = False
    is_frame: bool = False
    is_tagged_frame: bool = False  # By a tag such as <nav>, and not only by a name.
    length: int = 0


@dataclass(eq=False)
class _Line:
    part: _Part
    pieces: list[str] = field(default_factory=list)
    text: str = ""
    link_length: int = 0

    def is_links(self) -> bool:
        if self.link_length == 0:
            return False
        letters = sum(map(str.isalpha, self.text))
        return self.link_length > _LINK_LINE_SHARE * letters


def _length(lines: list[_Line]) -> int:
    return sum(len(line.text) for line in lines)


def _mark_frames(parts: list[_Part], prose: list[_Line]) -> None:
    """`parts` has each one after its parent."""
    for line in prose:
        line.part.length += len(line.text)
    for part in reversed(parts):
        if part.parent:
            part.parent.length += part.length
    page_length = parts[0].length
    for part in parts:
        if part.parent:
            part.is_frame = part.parent.is_frame or part.length < part.most_as_frame * page_length
            part.is_tagged_frame = part.parent.is_tagged_frame or (part.is_frame and part.tag in _FRAME_TAGS)


def _parsed(html: str) -> "_LineParser":
    parser = _LineParser()
    parser.feed(html.replace("<![", "<!-["))  # The parser fails on some marked sections, and skips a bogus comment.
    parser.close()
    parser.end_line()
    return parser


class _LineParser(HTMLParser):
    """Cuts a page into lines as a browser would. It builds no tree, so tags that are never closed cost nothing."""

    def __init__(self) -> None:
        super().__init__()
        self._part = _Part("html")
        self.parts = [self._part]
        self.lines: list[_Line] = []
        self._line = _Line(self._part)
        self._open_containers = Counter[str]()
        self._hidden_by: str | None = None
        self._hidden_containers = 0  # Those that are open inside the hidden element.
        self.hidden_pieces: list[str] = []  # The text of that element so far.
        self._is_in_link = False
        self._is_preformatted = False

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        is_left_open = tag == "body" or (tag in _PARAGRAPH_TAGS and self._hidden_by in _SMALL_HIDDEN_TAGS)
        if is_left_open:
            self._stop_hiding()
        if self._hidden_by:
            if tag in _CONTAINER_TAGS:
                self._hidden_containers += 1
        elif tag in _HIDDEN_TAGS:
            self._hidden_by = tag
        elif tag == "a":
            self._is_in_link = "href" in dict(attrs)
        elif tag in _BLOCK_TAGS:
            if tag == "pre":
                self._is_preformatted = True
            if tag in _CONTAINER_TAGS:
                self._open(tag, dict(attrs))
            self.end_line()

    def handle_endtag(self, tag: str) -> None:
        if self._hidden_by and tag in _CONTAINER_TAGS and self._hidden_containers > 0:
            self._hidden_containers -= 1
        elif tag in (self._hidden_by, "ruby") or self._open_containers[tag]:
            self._stop_hiding()  # It ends, or the element around it does.
        if self._hidden_by:
            return

        if tag == "a":
            self._is_in_link = False
        elif tag in _BLOCK_TAGS:
            if tag != "br":
                self._is_in_link = False  # A link whose end tag is missing ends with its block.
            if tag == "pre":
                self._is_preformatted = False
            if self._open_containers[tag]:
                self._close(tag)
            self.end_line()

    def handle_data(self, data: str) -> None:
        if self._hidden_by:
            self.hidden_pieces.append(data)
            return
        first_piece, *later_pieces = data.split("\n") if self._is_preformatted else [data]
        self._line.pieces.append(first_piece)
        if self._is_in_link:
            self._line.link_length += sum(map(str.isalpha, first_piece))
        for piece in later_pieces:
            self.end_line()
            self._line.pieces.append(piece)

    def end_line(self) -> None:
        self._line.text = " ".join("".join(self._line.pieces).split())
        if self._line.text:
            self.lines.append(self._line)
        self._line = _Line(self._part)

    def _stop_hiding(self) -> None:
        self._hidden_by = None
        self._hidden_containers = 0
        self.hidden_pieces.clear()

    def _open(self, tag: str, attributes: dict[str, str | None]) -> None:
        parent = self._part
        part = _Part(tag, parent, is_main=parent.is_main or tag in ("main", "article"))
        names = " ".join(attributes.get(name) or "" for name in ("id", "class", "role")).lower()
        is_named_as_frame = _FRAME_NAME.search(_DESCRIBING_CLASS.sub("", names))
        is_page_header = tag == "header" and not parent.is_main  # An article's own header has its title.
        is_note = tag == "aside" and "note" in names
        if tag in _FRAME_TAGS and not is_note:
            part.most_as_frame = _MOST_IN_TAGGED_FRAME
        elif is_page_header or is_named_as_frame:
            part.most_as_frame = _MOST_IN_NAMED_FRAME
        self.parts.append(part)
        self._open_containers[tag] += 1
        self._part = part

    def _close(self, tag: str) -> None:
        """Close the innermost container with this tag, and any that was left open inside it."""
        while self._part.parent:
            closed = self._part
            self._open_containers[closed.tag] -= 1
            self._part = self._part.parent
            if closed.tag == tag:
                return
