"""Print the ids that a stock library gives: `python stock_readers.py LIBRARY RELEASE < texts.json`."""

import importlib
import json
import sys

library, release = importlib.import_module(sys.argv[1]), sys.argv[2:]
texts, result = json.load(sys.stdin), []
for folder in release:
    if library.__name__ == "transformers":
        tokenizer = library.AutoTokenizer.from_pretrained(folder)
        batch = tokenizer(texts, padding=True)
        assert len(set(map(len, batch["input_ids"]))) == 1
        result.append([ids[: sum(mask)] for ids, mask in zip(batch["input_ids"], batch["attention_mask"], strict=True)])
        assert tokenizer.batch_decode(result[-1]) == texts
    else:
        tokenizer = library.Tokenizer.from_file(f"{folder}/tokenizer.json")
        tokenizer = tokenizer.compile() if library.__version__.startswith("1.") else tokenizer
        result.append([list(tokenizer.encode(text).ids) for text in texts])
print(json.dumps({"version": library.__version__, "ids": result}))
