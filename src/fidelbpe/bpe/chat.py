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

_MARKER_FORMS = (
    r"<\|[^\s|<>{}'\"]+\|>",  # <|im_start|>
    r"</?[a-z][a-z_]*>",  # <start_of_turn>
    r"<</?[A-Z]+>>",  # <<SYS>>
    r"\[/?[A-Z][A-Z_]+\]",  # [INST]
)
_MARKER = re.compile("|".join(_MARKER_FORMS))
_ROLE_VARIABLE = re.compile(r"\b(bos|eos|pad|unk|sep|cls)_token\b")
_JINJA_COMMENT = re.compile(r"\{#.*?#\}", re.DOTALL)
# transformers adds this tag to Jinja, which alone would refuse it.
_GENERATION_TAG = re.compile(r"\{%-? *(end)?generation *-?%\}")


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
    """What the template writes in the manner of a special token, such as <|im_start|> or [INST]. Each comes once."""
    template = template_of(settings) or ""
    without_comments = _JINJA_COMMENT.sub("", template)
    markers = _MARKER.findall(without_comments)
    return list(dict.fromkeys(markers))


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
    environment = jinja2.Environment(extensions=["jinja2.ext.loopcontrols"])
    try:
        environment.parse(_GENERATION_TAG.sub("", template))
    except (jinja2.TemplateSyntaxError, UnicodeError) as error:
        raise _not_a_template(error) from None
    if "messages" not in template:
        raise InputError("train.chat_template never uses `messages`, so it is not a chat template.")


def _not_a_template(error: Exception) -> InputError:
    return InputError(f"train.chat_template is not a Jinja template in UTF-8: {error}.")
