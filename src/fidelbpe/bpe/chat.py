"""Chat templates, and the special tokens that one needs."""

import re
from pathlib import Path

import jinja2

from fidelbpe import storage
from fidelbpe.config.training import Train
from fidelbpe.errors import InputError
from fidelbpe.storage import credentials
from fidelbpe.tokenizer import chat_templates

CHATML = Path(__file__).with_suffix(".jinja").read_text("utf-8")
# Its tags for tools stay ordinary text, since the ready-made tokenizers have no ids for them.
_CHATML_MARKERS = ["<|im_start|>", "<|im_end|>"]
_ROLE_VARIABLE = re.compile(r"\b(bos|eos|pad|unk|sep|cls)_token\b")


def with_template_read(settings: Train) -> Train:
    """Replace a template file's name by its text, so that checkpoint keys and a release's config have the template."""
    setting = settings.chat_template
    if not setting or setting == "chatml":
        return settings
    is_template_itself = "{%" in setting or "{{" in setting
    template = setting if is_template_itself else _read_template(setting)
    _check_template(template)
    return settings.model_copy(update={"chat_template": template})


def template_of(settings: Train) -> str | None:
    if settings.chat_template == "chatml":
        return CHATML
    return settings.chat_template


def markers_of(settings: Train) -> list[str]:
    """The special tokens that the template needs, such as <|im_start|> or [INST]."""
    if settings.chat_template == "chatml":
        return _CHATML_MARKERS
    if not settings.chat_template:
        return []
    return chat_templates.markers(settings.chat_template)


def roles_of(settings: Train) -> list[str]:
    """The roles of special tokens that the template uses, such as `bos` for `bos_token`."""
    template = template_of(settings) or ""
    return _ROLE_VARIABLE.findall(template)


def _read_template(location: str) -> str:
    try:
        data = storage.read(credentials.stripped(location))
        return data.decode("utf-8-sig")
    except FileNotFoundError:
        raise InputError(f"train.chat_template is chatml or a Jinja file, and there is no file {location}.") from None
    except UnicodeError as error:
        raise _not_a_template(error) from None


def _check_template(template: str) -> None:
    try:
        chat_templates.check(template)
    except (jinja2.TemplateSyntaxError, UnicodeError) as error:
        raise _not_a_template(error) from None
    except jinja2.TemplateError as error:
        raise InputError(f"train.chat_template can't render a question and its answer: {error}") from None
    if "messages" not in template:
        raise InputError("train.chat_template never uses `messages`, so it is not a chat template.")


def _not_a_template(error: Exception) -> InputError:
    return InputError(f"train.chat_template is not a Jinja template in UTF-8: {error}.")
