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
from tests.weights.flags import WITHOUT_CALIBRATION
from tests.weights.small_models import SIZES, SPECIAL_IDS, T5_SIZES, ids_in_base

pytestmark = needs.torch
MODELS = CASES / "models"
EXPECTED = json.loads((MODELS / "expected.json").read_bytes())
ADAPT_CASES = [name for name, case in EXPECTED.items() if " adapt " in case["command"]]
ADDED = 30
# The padded bases have 320 rows, and this is the next multiple of 64.
GROWN_ROWS = 384


@pytest.fixture
def adapt(cli):
    def call(base, *arguments, code=0):
        command = ("adapt", base, "--data", MODELS / "corpus.txt", "--add", ADDED, "--output", "adapted")
        result = cli(*command, "--no-server", "--json", *arguments, code=code)
        return result.err if code else json.loads(result.out)["model"]

    return call


def loaded_whole(folder, class_name):
    """The model in the class that its card names, which must find every weight."""
    assert f"{class_name}.from_pretrained" in Path(folder, "README.md").read_text("utf-8")
    model, report = getattr(transformers, class_name).from_pretrained(folder, output_loading_info=True)
    assert not report["missing_keys"]
    assert not report["mismatched_keys"]
    assert [type(model).__name__] == model.config.architectures
    return model


def run_on(model, ids):
    """The logits at each position, or the hidden states of a model that has no head."""
    import torch

    inputs = {"input_ids": torch.tensor([ids])}
    if model.config.is_encoder_decoder:
        inputs["decoder_input_ids"] = inputs["input_ids"]
    with torch.no_grad():
        batch = model(**inputs)[0]
    return batch[0]


def config_of(folder):
    return json.loads(Path(folder, "config.json").read_bytes())


@pytest.mark.parametrize("case", [case for case in ADAPT_CASES if case != "adapter_beside_weights"])
def test_a_known_hard_layout_comes_out_working(adapt, case):
    base = MODELS / case
    summary = adapt(base)
    model = loaded_whole("adapted", summary["auto_class"])
    old_vocab = AutoTokenizer.from_pretrained(base).get_vocab()
    tokenizer = AutoTokenizer.from_pretrained("adapted")
    lines = (MODELS / "corpus.txt").read_text("utf-8").splitlines()
    ids = tokenizer.encode(lines[0])
    assert tokenizer.get_vocab().items() > old_vocab.items()
    assert max(ids) >= len(old_vocab)
    assert run_on(model, ids).isfinite().all()
    for path in base.rglob("*"):
        name = path.relative_to(base)
        is_rewritten = str(name).startswith(("config.json", "model", "tokenizer"))
        if path.is_file() and not is_rewritten:
            assert Path("adapted", name).read_bytes() == path.read_bytes()

    old_config = config_of(base)
    config = config_of("adapted")
    if case == "per_layer_embeddings":
        assert config["vocab_size"] == old_config["vocab_size"] + ADDED
        assert config["vocab_size_per_layer_input"] == config["vocab_size"]
    if case == "vision_and_text":
        assert config["text_config"]["vocab_size"] == GROWN_ROWS
    if case == "padded_rows":
        # The new tokens fit in the spare rows.
        assert config["vocab_size"] == old_config["vocab_size"]
    if case == "sentence_encoder":
        assert summary["auto_class"] == "AutoModel"
        assert summary["cosine"]["other languages"] == 1
    if case == "separate_head":
        bits = summary["bits_per_byte"]
        chosen_bits = bits[summary["method"]]
        assert chosen_bits["other languages"] < 1.02 * bits["base"]["other languages"]
        head = model.get_output_embeddings().weight
        assert head is not model.get_input_embeddings().weight
        old_size = old_config["vocab_size"]
        assert head[old_size:].std() < 3 * head[:old_size].std()


def test_an_adapter_beside_the_weights_is_named(adapt):
    assert "adapter_config.json" in adapt(MODELS / "adapter_beside_weights", code=2)


def test_padded_rows_stay_a_multiple_when_they_grow(adapt):
    base = MODELS / "padded_rows"
    adapt(base, "--add", 100, *WITHOUT_CALIBRATION)
    old_size = len(AutoTokenizer.from_pretrained(base))
    assert len(AutoTokenizer.from_pretrained("adapted")) == old_size + 100
    assert config_of("adapted")["vocab_size"] == GROWN_ROWS


@needs.sentence_transformers
def test_a_sentence_encoder_loads_in_its_own_library(adapt):
    from sentence_transformers import SentenceTransformer

    base = MODELS / "sentence_encoder"
    adapt(base)
    old = SentenceTransformer(str(base), device="cpu")
    new = SentenceTransformer("adapted", device="cpu")
    assert (old.encode("Good morning") == new.encode("Good morning")).all()


def test_the_bases_own_settings_have_no_say_in_calibration(adapt, with_short_fits):
    plain = adapt(MODELS / "stop_strings")
    shutil.rmtree("adapted")
    shutil.copytree(MODELS / "stop_strings", "base")
    config = config_of("base") | {"attn_implementation": "flash_attention_2"}
    write("base/config.json", [json.dumps(config)])
    write("base/generation_config.json", [json.dumps({"num_beams": 3, "temperature": 0.1, "repetition_penalty": 5})])
    write("base/chat_template.jinja", ["{{ raise_exception('No.') }}"])
    assert adapt("base")["bits_per_byte"] == plain["bits_per_byte"]
    assert config_of("adapted")["attn_implementation"] == "flash_attention_2"


def test_shards_of_any_name_are_fetched_from_the_hub(adapt, hub):
    base = MODELS / "padded_rows"
    files = {path.name: path.read_bytes() for path in base.iterdir()}
    index = files["model.safetensors.index.json"]
    for shard in base.glob("*.safetensors"):
        odd_name = shard.name.replace("model-", "model.safetensors-")
        files[odd_name] = files.pop(shard.name)
        index = index.replace(shard.name.encode(), odd_name.encode())
    assert b"model.safetensors-" in index
    hub.holds(files | {"model.safetensors.index.json": index, "other.safetensors": b"not wanted"})

    summary = adapt(REPO, *WITHOUT_CALIBRATION)

    loaded_whole("adapted", summary["auto_class"])
    assert not Path("adapted/other.safetensors").exists()


_GROUPED = SIZES | {"num_key_value_heads": 1, "head_dim": 8}
_EXPERTS = _GROUPED | {"num_experts_per_tok": 1}
_GPT = {"n_embd": 16, "n_layer": 1, "n_head": 2}
_BART = {
    "d_model": 16,
    "decoder_start_token_id": 3,
    "max_position_embeddings": 600,
    "encoder_layers": 1,
    "encoder_attention_heads": 2,
    "encoder_ffn_dim": 32,
    "decoder_layers": 1,
    "decoder_attention_heads": 2,
    "decoder_ffn_dim": 32,
}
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
    "StableLmForCausalLM": SIZES | {"num_key_value_heads": 1},
    "XGLMForCausalLM": {"d_model": 16, "ffn_dim": 32, "num_layers": 1, "attention_heads": 2},
    "AlbertForMaskedLM": SIZES | {"embedding_size": 8},
    "DebertaV2ForMaskedLM": SIZES,
    "DistilBertForMaskedLM": {"dim": 16, "hidden_dim": 32, "n_layers": 1, "n_heads": 2},
    "ElectraForMaskedLM": SIZES | {"embedding_size": 8},
    "MobileBertForMaskedLM": SIZES | {"embedding_size": 8, "intra_bottleneck_size": 8, "true_hidden_size": 8},
    "ModernBertForMaskedLM": SIZES | {"cls_token_id": 2, "sep_token_id": 3},
    "MPNetForMaskedLM": SIZES,
    "XLMRobertaForMaskedLM": SIZES,
    "BartForConditionalGeneration": _BART,
    "M2M100ForConditionalGeneration": _BART,
    "MarianMTModel": _BART,
    "MT5ForConditionalGeneration": T5_SIZES,
    "UMT5ForConditionalGeneration": T5_SIZES,
    "BertForSequenceClassification": SIZES,
    "RobertaModel": SIZES,
    "Qwen3Model": _GROUPED,
    "T5EncoderModel": T5_SIZES,
}


def family_for(architecture):
    """The architectures take the families of tokenizer in turn."""
    if architecture.startswith("Qwen2"):
        return "byte-level"  # Beside a Qwen2 config, AutoTokenizer picks a class that can only be byte-level.
    families = list(small_bases.FAMILIES)
    position = list(ARCHITECTURES).index(architecture)
    return families[position % len(families)]


def saved_base(architecture):
    """Write a random model and a tokenizer to the folder `base`, and return the model as it loads from there."""
    tokenizer = small_bases.save(family_for(architecture), "base")
    model_class = getattr(transformers, architecture)
    config = model_class.config_class(vocab_size=len(tokenizer), **ARCHITECTURES[architecture], **SPECIAL_IDS)
    transformers.set_seed(0)
    model_class(config).save_pretrained("base")
    return model_class.from_pretrained("base")


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_any_architecture_is_adapted_and_trimmed(cli, with_short_fits, architecture):
    def model_from(*command, output):
        result = cli(*command, "--output", output, "--no-server", "--json")
        summary = json.loads(result.out)["model"]
        return loaded_whole(output, summary["auto_class"])

    base = saved_base(architecture)
    old_tokenizer = AutoTokenizer.from_pretrained("base")
    english = prose(5, lang="eng")
    line = english[0]
    old_ids = old_tokenizer.encode(line)
    old_output = run_on(base, old_ids)

    # A random model predicts all tokens alike, so it can take only a few new ones without harm.
    write("amharic.txt", ["ሰላም ለሁሉም", "ሰላም ለሰላም", "ሁሉም ሰላም"])
    adapted = model_from("adapt", "base", "--data", "amharic.txt", "--add", 16, output="adapted")
    tokenizer = AutoTokenizer.from_pretrained("adapted")
    amharic_ids = tokenizer.encode("ሰላም")
    assert max(amharic_ids) >= len(old_tokenizer)
    assert run_on(adapted, amharic_ids).isfinite().all()
    assert tokenizer.encode(line) == old_ids
    old_width = old_output.shape[-1]
    adapted_output = run_on(adapted, old_ids)
    assert adapted_output[..., :old_width].allclose(old_output, atol=1e-5)

    write("english.txt", english)
    trimmed = model_from("trim", "base", "--data", "english.txt", output="trimmed")
    tokenizer = AutoTokenizer.from_pretrained("trimmed")
    assert len(tokenizer) < len(old_tokenizer)
    assert tokenizer.tokenize(line) == old_tokenizer.tokenize(line)
    has_logits = base.get_output_embeddings() is not None
    if has_logits:
        expected = old_output[:, ids_in_base(tokenizer, old_tokenizer)]
    else:
        expected = old_output
    trimmed_output = run_on(trimmed, tokenizer.encode(line))
    assert trimmed_output.allclose(expected, atol=1e-5)
