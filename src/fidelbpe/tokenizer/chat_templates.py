"""What a chat template writes, found by rendering sample chats as `transformers` would."""

import json
import re
from collections.abc import Iterator, Mapping
from datetime import datetime
from functools import cache
from typing import Any, NoReturn

import jinja2
from jinja2.sandbox import ImmutableSandboxedEnvironment

# Every text and name in the sample chats has this, so that a tag which is built from one is not taken for a marker.
_SAMPLE = "samplesample"
_ANSWER = f"{_SAMPLE}answer"
_SYSTEM = {"role": "system", "content": _SAMPLE}
_USER = {"role": "user", "content": _SAMPLE}
_ASSISTANT = {"role": "assistant", "content": _ANSWER}
_CALL = {"id": "sample123", "type": "function", "function": {"name": _SAMPLE, "arguments": {_SAMPLE: _SAMPLE}}}
_TOOL = {"type": "function", "function": {"name": _SAMPLE, "description": _SAMPLE, "parameters": {"properties": {}}}}
_CALLING = {"role": "assistant", "content": "", "tool_calls": [_CALL]}
_RESULT = {"role": "tool", "content": _SAMPLE, "name": _SAMPLE, "tool_call_id": _CALL["id"]}
_TEXT_PART = {"type": "text", "text": _SAMPLE}
_PLAIN_CHAT = {"messages": [_USER, _ASSISTANT]}
# A template may refuse some of these, such as those with a system message or a tool.
_SAMPLE_CHATS: tuple[dict[str, Any], ...] = (
    {"messages": [_SYSTEM, _USER, _ASSISTANT, _USER], "add_generation_prompt": True},
    {"messages": [_USER, _ASSISTANT, _USER], "add_generation_prompt": True, "enable_thinking": False},
    {"messages": [_USER, _ASSISTANT | {"reasoning_content": _SAMPLE}], "enable_thinking": True},
    {"messages": [_USER, _CALLING, _RESULT, _ASSISTANT], "tools": [_TOOL]},
    {"messages": [_USER, _CALLING, _RESULT | {"role": "ipython"}], "builtin_tools": [_SAMPLE]},
    {"messages": [_SYSTEM | {"role": "developer"}, _USER]},
    *({"messages": [_USER | {"content": [{"type": kind}, _TEXT_PART]}]} for kind in ("image", "video", "audio")),
    _PLAIN_CHAT,
)

_MARKER_FORMS = (
    r"<</?[A-Z]+>>",  # <<SYS>>
    r"<[|｜][^\s<>]+>|<[^\s<>]+[|｜]>",  # <|im_start|>, <｜User｜> and <turn|>
    r"</?[^\W\d][\w:]*>",  # <start_of_turn>
    r"\[[/a-z]?[A-Z][A-Z_]+\]|\[\|\w+\|\]",  # [INST], [gMASK] and [|user|]
)
_MARKER = re.compile("|".join(_MARKER_FORMS))
# transformers adds this tag to Jinja. It only marks a part of the output, so a block that always runs can stand in.
_GENERATION_START = re.compile(r"(\{%[-+]?\s*)generation(\s*[-+]?%\})")
_GENERATION_END = re.compile(r"(\{%[-+]?\s*)endgeneration(\s*[-+]?%\})")
_TOKEN_VARIABLES = ("bos_token", "eos_token", "pad_token", "unk_token", "sep_token", "cls_token")


def check(template: str) -> None:
    """Raises a TemplateError if it is not Jinja, or renders none of the sample chats."""
    if not any(_rendered_samples(template)):
        _render(_compiled(template), _PLAIN_CHAT, tokens={})  # For its error.


@cache
def markers(template: str) -> list[str]:
    """What it writes in the manner of a special token, such as <|im_start|> or [INST]. Each comes once."""
    found = [marker for text in _rendered_samples(template) for marker in _MARKER.findall(text)]
    return [marker for marker in dict.fromkeys(found) if _SAMPLE not in marker]


def end_of_turn(template: str, *, roles: Mapping[str, str]) -> str | None:
    """The marker that follows an answer, where a model should stop. `roles` has the special tokens, such as `eos`."""
    tokens = {f"{role}_token": token for role, token in roles.items()}
    try:
        text = _render(_compiled(template), _PLAIN_CHAT, tokens=tokens)
    except jinja2.TemplateError:
        return None
    _, _, after_answer = text.partition(_ANSWER)
    if not _MARKER.match(after_answer.lstrip()):
        return None
    # Some templates close the answer first, and then the turn.
    following = _MARKER.findall(after_answer)
    ends_of_turn = [marker for marker in following if "end_of_turn" in marker.lower()]
    return ends_of_turn[0] if ends_of_turn else following[0]


def _rendered_samples(template: str) -> Iterator[str]:
    compiled = _compiled(template)
    for chat in _SAMPLE_CHATS:
        try:
            yield _render(compiled, chat, tokens={})
        except jinja2.TemplateError:
            continue


def _render(compiled: jinja2.Template, chat: Mapping[str, Any], *, tokens: Mapping[str, str]) -> str:
    variables = dict.fromkeys(_TOKEN_VARIABLES, "") | {"tools": None, "add_generation_prompt": False}
    try:
        return compiled.render({**variables, **tokens, **chat})
    except Exception as error:  # A template is a program, and can fail as any can.
        raise jinja2.TemplateError(str(error)) from None


@cache
def _compiled(template: str) -> jinja2.Template:
    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    environment.filters["tojson"] = json.dumps
    environment.globals["raise_exception"] = _refuse
    environment.globals["strftime_now"] = datetime(2000, 1, 1).strftime
    source = _GENERATION_START.sub(r"\1if true\2", template)
    source = _GENERATION_END.sub(r"\1endif\2", source)
    return environment.from_string(source)


def _refuse(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)
