"""Chat templates: what chatml renders, where a turn ends, and which markers a template has."""

import json
from pathlib import Path

import gguf
import pytest
from transformers import AutoTokenizer

import fidelbpe
from fidelbpe.bpe.chat import CHATML
from fidelbpe.tokenizer import chat_templates
from tests import needs
from tests.support import CASES, prose, run

CHATS = json.loads((CASES / "chat/chats.json").read_bytes())


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("amharic")
    fidelbpe.load("amharic").save(folder)
    return folder


@pytest.fixture(scope="module")
def auto(folder):
    return AutoTokenizer.from_pretrained(folder)


def plainly(messages):
    return "".join(f"<|im_start|>{message['role']}\n{message['content']}<|im_end|>\n" for message in messages)


def targets(auto, messages):
    """The text that a model would be trained to write."""
    found = auto.apply_chat_template(messages, return_dict=True, return_assistant_tokens_mask=True)
    pairs = zip(found["input_ids"], found["assistant_masks"], strict=True)
    return auto.decode([token_id for token_id, is_target in pairs if is_target])


def test_the_ready_made_tokenizers_have_the_template():
    assert fidelbpe.load("amharic").chat_template == fidelbpe.load("horn").chat_template == CHATML


def test_a_plain_chat_is_plain_chatml_and_its_answers_are_the_targets(auto):
    messages = [{"role": "system", "content": " {{ x }}\n"}, *CHATS["plain"], *CHATS["plain"]]
    rendered = auto.apply_chat_template(messages, tokenize=False, add_generation_prompt=True)
    assert rendered == plainly(messages) + "<|im_start|>assistant\n"
    assert targets(auto, messages) == "ሽሮ እንብላ።<|im_end|>" * 2


def test_parts_are_joined_and_a_picture_is_not_lost_in_silence(auto):
    rendered = auto.apply_chat_template(CHATS["parts"], tokenize=False)
    assert rendered == plainly([{"role": "user", "content": "ሰላም"}])
    with pytest.raises(Exception, match="takes only text"):
        auto.apply_chat_template([{"role": "user", "content": [{"type": "image", "text": None}]}])


@pytest.mark.parametrize("result", [{"temp": 22}, 0, 22.5])
def test_a_result_that_is_no_text_is_written_as_json(auto, result):
    rendered = auto.apply_chat_template([{"role": "tool", "content": result}], tokenize=False)
    assert rendered == plainly([{"role": "tool", "content": json.dumps(result)}])


@pytest.mark.parametrize("arguments", [{"ከተማ": "ጎንደር"}, '{"ከተማ": "ጎንደር"}'])
def test_tools_and_their_calls_are_rendered(auto, arguments):
    call = {"type": "function", "function": {"name": "weather", "arguments": arguments}}
    messages = [CHATS["plain"][0], {"role": "assistant", "content": None, "tool_calls": [call, call]}]
    written = '<tool_call>\n{"name": "weather", "arguments": {"ከተማ": "ጎንደር"}}\n</tool_call>'
    assert targets(auto, messages) == f"{written}\n{written}<|im_end|>"
    rendered = auto.apply_chat_template(messages, tools=[{"name": "weather"}], tokenize=False)
    assert rendered.startswith('<|im_start|>system\n<tools>\n{"name": "weather"}\n</tools><|im_end|>\n<|im_start|>user')


def test_the_end_of_a_turn_is_declared(auto, folder):
    field = gguf.GGUFReader(folder / "tokenizer.gguf").fields["tokenizer.ggml.eot_token_id"]
    assert field.contents() == auto.eot_token_id == auto.convert_tokens_to_ids("<|im_end|>")
    assert auto.eos_token == "</s>"


@needs.llama_cpp
def test_llama_cpp_renders_plain_chatml():
    Path("chat.jinja").write_text(CHATML)
    options = ("--output=template", "--no-tools", "--input-message=content_only")
    process = run(needs.STOCK / "llama/bin/llama-debug-template-parser", "chat.jinja", *options, check=False)
    shown = process.stdout + process.stderr
    # The tool prints a chat of its own as JSON, and then what the template makes of it.
    _, _, after_heading = shown.partition("Messages:\n")
    messages, _ = json.JSONDecoder().raw_decode(after_heading)
    assert f"---\n{plainly(messages)}<|im_start|>assistant\n\n---" in shown


FROM_ROLES = "{% for m in messages %}{{ '<|' + m.role + '|>' + m.content + eos_token }}{% endfor %}"
NO_SYSTEM = (
    "{% for m in messages %}{% if m.role not in ('user', 'assistant') %}{{ raise_exception('No <such> role') }}"
    "{% endif %}<start_of_turn>{{ m.content | trim }}<end_of_turn>{% endfor %}{# <in_a_comment> #}"
)
WITH_CALLS = (
    "{% for m in messages %}{% generation %}{{ m.content }}{% endgeneration %}{% for call in m.tool_calls %}"
    "[TOOL_CALLS]<{{ call.function.name }}>{{ call.function.arguments | tojson }}{% endfor %}{% endfor %}"
)


@pytest.mark.parametrize(
    ("template", "markers", "end_of_turn"),
    [
        (FROM_ROLES, ["<|system|>", "<|user|>", "<|assistant|>", "<|tool|>", "<|ipython|>", "<|developer|>"], "</s>"),
        (NO_SYSTEM, ["<start_of_turn>", "<end_of_turn>"], "<end_of_turn>"),
        (WITH_CALLS, ["[TOOL_CALLS]"], None),
    ],
)
def test_markers_are_what_a_template_writes(template, markers, end_of_turn):
    assert chat_templates.markers(template) == markers
    assert chat_templates.end_of_turn(template, roles={"eos": "</s>"}) == end_of_turn


def test_markers_with_wide_bars_become_special_tokens():
    template = str(CASES / "chat/wide_bars.jinja")
    fidelbpe.train(prose(100), vocab_size=900, chat_template=template).save("saved")
    auto = AutoTokenizer.from_pretrained("saved")
    ids = auto.apply_chat_template(CHATS["plain"], return_dict=False)
    tokens = auto.convert_ids_to_tokens(ids)
    assert [token for token in tokens if "<" in token] == ["<s>", "<｜User｜>", "<｜Assistant｜>", "<｜end▁of▁turn｜>"]
    assert auto.eot_token == "<｜end▁of▁turn｜>"


def test_a_template_that_renders_no_chat_is_refused():
    with pytest.raises(fidelbpe.InputError, match="can't render a question"):
        fidelbpe.train(prose(100), vocab_size=900, chat_template="{{ messages[0].nothing.more }}")
