"""Print the ids that a stock library gives: `python stock_readers.py LIBRARY FOLDER... < texts.json`."""

import importlib
import json
import sys


def ids_in_transformers(transformers, folder, texts):
    """This also checks that padding works, and that the ids decode to the texts."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    padded = tokenizer(texts, padding=True)
    lengths = {len(ids) for ids in padded["input_ids"]}
    assert len(lengths) == 1

    batch = []
    for ids, attention_mask in zip(padded["input_ids"], padded["attention_mask"], strict=True):
        length = sum(attention_mask)
        batch.append(ids[:length])
    assert tokenizer.batch_decode(batch) == texts
    return batch


def ids_in_tokenizers(tokenizers, folder, texts):
    tokenizer = tokenizers.Tokenizer.from_file(f"{folder}/tokenizer.json")
    if tokenizers.__version__.startswith("1."):
        tokenizer = tokenizer.compile()
    return [list(tokenizer.encode(text).ids) for text in texts]


def main():
    library_name, *folders = sys.argv[1:]
    library = importlib.import_module(library_name)
    ids_in_library = ids_in_transformers if library_name == "transformers" else ids_in_tokenizers
    texts = json.load(sys.stdin)
    ids = [ids_in_library(library, folder, texts) for folder in folders]
    print(json.dumps({"version": library.__version__, "ids": ids}))


if __name__ == "__main__":
    main()
