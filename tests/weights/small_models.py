"""A tiny random model of each kind, with a small tokenizer."""

from typing import NamedTuple

import transformers

from tests.extension import small_bases
from tests.support import write

SIZES = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
T5_SIZES = {"d_model": 16, "d_ff": 32, "d_kv": 8, "num_layers": 1, "num_heads": 2, "decoder_start_token_id": 0}
SPECIAL_IDS = {"pad_token_id": 0, "bos_token_id": 2, "eos_token_id": 3}


class SmallModel(NamedTuple):
    family: str
    auto_class: str
    architecture: str
    settings: dict
    spare_rows: int = 0

    def save(self, folder, *, dtype="float32", **saving):
        """Write the model and its tokenizer, and return the tokenizer."""
        tokenizer = small_bases.save(self.family, folder)
        size = len(tokenizer) + self.spare_rows
        config = transformers.AutoConfig.for_model(self.architecture, vocab_size=size, **self.settings, **SPECIAL_IDS)
        transformers.set_seed(0)
        model = getattr(transformers, self.auto_class).from_config(config, dtype=dtype)
        model.save_pretrained(folder, **saving)
        write(f"{folder}/LICENSE", ["The base's licence."])
        return tokenizer

    def load(self, folder):
        return getattr(transformers, self.auto_class).from_pretrained(folder)

    def rows(self, folder):
        """The input embeddings of the model in the folder."""
        return self.load(folder).get_input_embeddings().weight


TIED = SmallModel(
    family="byte-level",
    auto_class="AutoModelForCausalLM",
    architecture="llama",
    settings=SIZES | {"tie_word_embeddings": True},
)
UNTIED_WITH_BIAS = SmallModel(
    family="byte fallback",
    auto_class="AutoModelForCausalLM",
    architecture="phi",
    settings=SIZES,
    spare_rows=40,
)
MASKED = SmallModel(
    family="wordpiece",
    auto_class="AutoModelForMaskedLM",
    architecture="bert",
    settings=SIZES,
)
ENCODER_DECODER = SmallModel(
    family="unigram",
    auto_class="AutoModelForSeq2SeqLM",
    architecture="t5",
    settings=T5_SIZES,
)
KINDS = {
    "causal, tied": TIED,
    "causal, untied with a bias and spare rows": UNTIED_WITH_BIAS,
    "masked": MASKED,
    "encoder-decoder": ENCODER_DECODER,
}


def ids_in_base(trimmed_tokenizer, base_tokenizer):
    """For each id of the trimmed tokenizer, the id that its token has in the base."""
    tokens = trimmed_tokenizer.convert_ids_to_tokens(range(len(trimmed_tokenizer)))
    return base_tokenizer.convert_tokens_to_ids(tokens)
