"""Chat templates, and the special tokens that one needs."""

import re

import jinja2

from fidelbpe import storage
from fidelbpe.config.training import Train
from fidelbpe.errors import InputError
from fidelbpe.storage import credentials

CHATML = (
    "{% for message in messages %}"
    "{{ '<|im_start|>' + message['role'] + '\\n' + message['content'] + '<|im_end|>\\n' }}"
    "{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}"
)
_MARKER = re.compile(r"<\|[^\s|<>{}'\"]+\|>|</?[a-z][a-z_]*>|<</?[A-Z]+>>|\[/?[A-Z][A-Z_]+\]")


def with_template_read(settings: Train) -> Train:
    """A file's name gives way to its text, so that keys and a release's config have the template itself."""
    name = settings.chat_template
    if not name or name == "chatml":
        return settings
    try:
        text = name if "{%" in name or "{{" in name else storage.read(credentials.parted(name)).decode("utf-8-sig")
        jinja2.Environment(extensions=["jinja2.ext.loopcontrols"]).parse(
            re.sub(r"\{%-? *(end)?generation *-?%\}", "", text)
        )
    except FileNotFoundError:
        raise InputError(f"train.chat_template is chatml or a Jinja file, and there is no file {name}.") from None
    except (jinja2.TemplateSyntaxError, UnicodeError) as error:
        raise InputError(f"train.chat_template is not a Jinja template in UTF-8: {error}.") from None
    if "messages" not in text:
        raise InputError("train.chat_template never uses `messages`, so it is not a chat template.")
    return settings.model_copy(update={"chat_template": text})


def template_of(settings: Train) -> str | None:
    return CHATML if settings.chat_template == "chatml" else settings.chat_template


def markers_of(settings: Train) -> list[str]:
    """What the template writes in the manner of a special token, such as <|im_start|> or [INST]."""
    return list(dict.fromkeys(_MARKER.findall(re.sub(r"(?s)\{#.*?#\}", "", template_of(settings) or ""))))


def roles_of(settings: Train) -> list[str]:
    """Those that the template names, as in `bos_token`."""
    return re.findall(r"\b(bos|eos|pad|unk|sep|cls)_token\b", template_of(settings) or "")
