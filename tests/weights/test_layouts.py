"""`adapt` and `trim` on tiny random models, in the layouts of real ones and of many architectures."""

import json
import shutil
from pathlib import Path

import pytest
import transformers
from transformers import AutoTokenizer

from tests import needs
from tests.extension import small_bases
from tests.release.hub_stand_in import REPO
from tests.support import CASES, prose, write

pytestmark = needs.torch
MODELS = CASES / "models"
ADAPT_CASES = [
    name for name, case in json.loads((MODELS / "expected.json").read_bytes()).items() if " adapt " in case["command"]
]


@pytest.fixture
def adapt(cli):
    def call(base, *arguments, code=0):
        command = ("adapt", base, "--data", MODELS / "corpus.txt", "--add", 30, "--output", "adapted", "--no-server")
        result = cli(*command, "--json", *arguments, code=code)
        return result.err if code else json.loads(result.out)["model"]

    return call


def loaded_whole(folder, class_name):
    """The model in the class that its card names, which must find every weight."""
    assert f"{class_name}.from_pretrained" in Path(folder, "README.md").read_text("utf-8")
    model, report = getattr(transformers, class_name).from_pretrained(folder, output_loading_info=True)
    assert not report["missing_keys"] and not report["mismatched_keys"]
    assert [type(model).__name__] == model.config.architectures
    return model


def run_on(model, ids):
    import torch

    inputs = {"input_ids": torch.tensor([ids])}
    if model.config.is_encoder_decoder:
        inputs["decoder_input_ids"] = inputs["input_ids"]
    with torch.no_grad():
        return model(**inputs)[0][0]


def config_of(folder):
    return json.loads(Path(folder, "config.json").read_bytes())


@pytest.mark.parametrize("case", [case for case in ADAPT_CASES if case != "adapter_beside_weights"])
def test_a_known_hard_layout_comes_out_working(adapt, case):
    base = MODELS / case
    summary = adapt(base)
    model = loaded_whole("adapted", summary["auto_class"])
    old_vocab = AutoTokenizer.from_pretrained(base).get_vocab()
    tokenizer = AutoTokenizer.from_pretrained("adapted")
    ids = tokenizer.encode((MODELS / "corpus.txt").read_text("utf-8").splitlines()[0])
    assert tokenizer.get_vocab().items() > old_vocab.items() and max(ids) >= len(old_vocab)
    assert run_on(model, ids).isfinite().all()
    for path in base.rglob("*"):
        name = path.relative_to(base)
        is_rewritten = str(name).startswith(("config.json", "model", "tokenizer"))
        if path.is_file() and not is_rewritten:
            assert Path("adapted", name).read_bytes() == path.read_bytes()

    config = config_of("adapted")
    if case == "per_layer_embeddings":
        assert config["vocab_size_per_layer_input"] == config["vocab_size"] == 330
    if case == "vision_and_text":
        assert config["text_config"]["vocab_size"] == 384
    if case == "padded_rows":
        assert config["vocab_size"] == 320
    if case == "sentence_encoder":
        assert summary["auto_class"] == "AutoModel" and summary["cosine"]["other languages"] == 1
    if case == "separate_head":
        bits = summary["bits_per_byte"]
        assert bits[summary["method"]]["other languages"] < 1.02 * bits["base"]["other languages"]
        head = model.get_output_embeddings().weight
        assert head is not model.get_input_embeddings().weight and head[258:].std() < 3 * head[:258].std()


def test_an_adapter_beside_the_weights_is_named(adapt):
    assert "adapter_config.json" in adapt(MODELS / "adapter_beside_weights", code=2)


def test_padded_rows_stay_a_multiple_when_they_grow(adapt):
    adapt(MODELS / "padded_rows", "--add", 100, "--set", "adapt.calibrate=false")
    assert len(AutoTokenizer.from_pretrained("adapted")) == 357 and config_of("adapted")["vocab_size"] == 384


@needs.sentence_transformers
def test_a_sentence_encoder_loads_in_its_own_library(adapt):
    from sentence_transformers import SentenceTransformer

    adapt(MODELS / "sentence_encoder")
    old, new = (SentenceTransformer(str(folder), device="cpu") for folder in (MODELS / "sentence_encoder", "adapted"))
    assert (old.encode("Good morning") == new.encode("Good morning")).all()


def test_the_bases_own_settings_have_no_say_in_calibration(adapt, with_short_fits):
    plain = adapt(MODELS / "stop_strings")
    shutil.rmtree("adapted")
    shutil.copytree(MODELS / "stop_strings", "base")
    write("base/config.json", [json.dumps(config_of("base") | {"attn_implementation": "flash_attention_2"})])
    write("base/generation_config.json", [json.dumps({"num_beams": 3, "temperature": 0.1, "repetition_penalty": 5})])
    write("base/chat_template.jinja", ["{{ raise_exception('No.') }}"])
    assert adapt("base")["bits_per_byte"] == plain["bits_per_byte"]
    assert config_of("adapted")["attn_implementation"] == "flash_attention_2"


def test_shards_of_any_name_are_fetched_from_the_hub(adapt, hub, monkeypatch):
    files = {path.name: path.read_bytes() for path in (MODELS / "padded_rows").iterdir()}
    for name in [name for name in files if name.endswith(".safetensors")]:
        odd_name = name.replace("model-", "model.safetensors-")
        files[odd_name] = files.pop(name)
        files["model.safetensors.index.json"] = files["model.safetensors.index.json"].replace(
            name.encode(), odd_name.encode()
        )
    hub.holds(files | {"other.safetensors": b"not wanted"})
    summary = adapt(REPO, "--set", "adapt.calibrate=false")
    loaded_whole("adapted", summary["auto_class"])
    assert not Path("adapted/other.safetensors").exists()


_SIZES = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
_GROUPED = _SIZES | {"num_key_value_heads": 1, "head_dim": 8}
_EXPERTS = _GROUPED | {"num_experts_per_tok": 1}
_GPT = {"n_embd": 16, "n_layer": 1, "n_head": 2}
_T5 = {"d_model": 16, "d_ff": 32, "d_kv": 8, "num_layers": 1, "num_heads": 2, "decoder_start_token_id": 0}
_BART = {"d_model": 16, "decoder_start_token_id": 3, "max_position_embeddings": 600}
for _side in ("encoder", "decoder"):
    _BART |= {f"{_side}_layers": 1, f"{_side}_attention_heads": 2, f"{_side}_ffn_dim": 32}
ARCHITECTURES = {
    "BloomForCausalLM": {"hidden_size": 16, "n_layer": 1, "n_head": 2},
    "CohereForCausalLM": _GROUPED,
    "FalconForCausalLM": {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2},
    "Gemma2ForCausalLM": _GROUPED,
    "GPT2LMHeadModel": _GPT,
    "GPTBigCodeForCausalLM": _GPT,
    "GPTJForCausalLM": _GPT | {"rotary_dim": 4},
    "GraniteForCausalLM": _GROUPED | {"logits_scaling": 8.0},
    "MambaForCausalLM": {"hidden_size": 16, "num_hidden_layers": 1, "state_size": 4},
    "Mamba2ForCausalLM": {
        "hidden_size": 16,
        "num_hidden_layers": 1,
        "state_size": 4,
        "num_heads": 4,
        "head_dim": 8,
        "n_groups": 1,
        "chunk_size": 16,
    },
    "MistralForCausalLM": _GROUPED,
    "MixtralForCausalLM": _EXPERTS | {"num_local_experts": 2},
    "Olmo2ForCausalLM": _GROUPED,
    "OPTForCausalLM": {
        "hidden_size": 16,
        "ffn_dim": 32,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
        "word_embed_proj_dim": 8,
    },
    "Qwen2ForCausalLM": _GROUPED,
    "Qwen3MoeForCausalLM": _EXPERTS | {"num_experts": 2, "moe_intermediate_size": 8},
    "StableLmForCausalLM": _SIZES | {"num_key_value_heads": 1},
    "XGLMForCausalLM": {"d_model": 16, "ffn_dim": 32, "num_layers": 1, "attention_heads": 2},
    "AlbertForMaskedLM": _SIZES | {"embedding_size": 8},
    "DebertaV2ForMaskedLM": _SIZES,
    "DistilBertForMaskedLM": {"dim": 16, "hidden_dim": 32, "n_layers": 1, "n_heads": 2},
    "ElectraForMaskedLM": _SIZES | {"embedding_size": 8},
    "MobileBertForMaskedLM": _SIZES | {"embedding_size": 8, "intra_bottleneck_size": 8, "true_hidden_size": 8},
    "ModernBertForMaskedLM": _SIZES | {"cls_token_id": 2, "sep_token_id": 3},
    "MPNetForMaskedLM": _SIZES,
    "XLMRobertaForMaskedLM": _SIZES,
    "BartForConditionalGeneration": _BART,
    "M2M100ForConditionalGeneration": _BART,
    "MarianMTModel": _BART,
    "MT5ForConditionalGeneration": _T5,
    "UMT5ForConditionalGeneration": _T5,
    "BertForSequenceClassification": _SIZES,
    "RobertaModel": _SIZES,
    "Qwen3Model": _GROUPED,
    "T5EncoderModel": _T5,
}


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_any_architecture_is_adapted_and_trimmed(cli, adapt, with_short_fits, architecture):
    families = list(small_bases.FAMILIES)
    family = families[list(ARCHITECTURES).index(architecture) % len(families)]
    if architecture.startswith("Qwen2"):
        family = "byte-level"  # Beside its config, AutoTokenizer takes a class that knows no other.
    old_tokenizer = small_bases.save(family, "base")
    model_class = getattr(transformers, architecture)
    special_ids = {"pad_token_id": 0, "bos_token_id": 2, "eos_token_id": 3}
    config = model_class.config_class(vocab_size=len(old_tokenizer), **ARCHITECTURES[architecture], **special_ids)
    transformers.set_seed(0)
    model_class(config).save_pretrained("base")
    base = model_class.from_pretrained("base")
    old_tokenizer = AutoTokenizer.from_pretrained("base")
    english = prose(5, lang="eng")
    old_ids = old_tokenizer.encode(english[0])
    expected = run_on(base, old_ids)
    has_logits = base.get_output_embeddings() is not None

    # A random model predicts all tokens alike, so it can take only a few new ones without harm.
    write("amharic.txt", ["ሰላም ለሁሉም", "ሰላም ለሰላም", "ሁሉም ሰላም"])
    command = ("adapt", "base", "--data", "amharic.txt", "--add", 16, "--output", "adapted", "--no-server", "--json")
    summary = json.loads(cli(*command).out)["model"]
    adapted = loaded_whole("adapted", summary["auto_class"])
    tokenizer = AutoTokenizer.from_pretrained("adapted")
    assert tokenizer.encode(english[0]) == old_ids and max(tokenizer.encode("ሰላም")) >= len(old_tokenizer)
    assert run_on(adapted, tokenizer.encode("ሰላም")).isfinite().all()
    assert run_on(adapted, old_ids)[..., : expected.shape[-1]].allclose(expected, atol=1e-5)

    command = ("trim", "base", "--data", write("english.txt", english), "--output", "trimmed", "--no-server", "--json")
    summary = json.loads(cli(*command).out)["model"]
    trimmed = loaded_whole("trimmed", summary["auto_class"])
    tokenizer = AutoTokenizer.from_pretrained("trimmed")
    assert len(tokenizer) < len(old_tokenizer) and tokenizer.tokenize(english[0]) == old_tokenizer.tokenize(english[0])
    kept_ids = old_tokenizer.convert_tokens_to_ids(tokenizer.convert_ids_to_tokens(range(len(tokenizer))))
    assert run_on(trimmed, tokenizer.encode(english[0])).allclose(
        expected[:, kept_ids] if has_logits else expected, atol=1e-5
    )
