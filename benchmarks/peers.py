"""One peer's job as a process: `python peers.py JOB ARGUMENT...`. Each imports only its own library."""

import json
import os
import sys
from pathlib import Path


def tokenizers(corpus: str, size: str, out: str) -> None:
    from tokenizers import ByteLevelBPETokenizer

    tokenizer = ByteLevelBPETokenizer()
    tokenizer.train([corpus], vocab_size=int(size), show_progress=False)
    tokenizer.save(out)


def gigabpe(corpus: str, size: str, out: str, pretokenizer: str = "bytelevel") -> None:
    from gigabpe import train_tokenizer

    train_tokenizer([corpus], int(size), out, pretokenizer=pretokenizer)


def gigabpe_lossy(corpus: str, size: str, out: str) -> None:
    """Its default, which works on characters and drops whitespace and unseen characters."""
    gigabpe(corpus, size, out, "whitespace")


def rustbpe(corpus: str, size: str, out: str) -> None:
    from rustbpe import Tokenizer

    tokenizer = Tokenizer()
    with open(corpus, encoding="utf-8") as lines:
        tokenizer.train_from_iterator(lines, int(size))
    ranks = {bytes(token).hex(): rank for token, rank in tokenizer.get_mergeable_ranks()}
    Path(out).write_text(json.dumps({"pattern": tokenizer.get_pattern(), "ranks": ranks}))


def sentencepiece(corpus: str, size: str, out: str) -> None:
    from sentencepiece import SentencePieceTrainer

    # Lossless, like the others, and with no line skipped for its length.
    SentencePieceTrainer.train(
        input=corpus,
        model_prefix=out.removesuffix(".model"),
        model_type="bpe",
        vocab_size=int(size),
        hard_vocab_limit=False,
        byte_fallback=True,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        max_sentence_length=1 << 20,
        num_threads=os.cpu_count(),
        minloglevel=2,
    )


def bpe_continue(base: str, corpus: str, size: str, out: str) -> None:
    from bpe_continue import continue_training

    continue_training(base, files=[corpus], vocab_size=int(size), show_progress=False).save(out)


def datatrove(folder: str, language: str, work: str) -> None:
    """The four MinHash stages, with their default settings, on every core."""
    from datatrove.executor import LocalPipelineExecutor
    from datatrove.pipeline.dedup import minhash
    from datatrove.pipeline.readers import JsonlReader
    from datatrove.pipeline.writers import JsonlWriter

    cores = os.cpu_count()
    signatures = f"{work}/signatures"
    pairs = f"{work}/pairs"
    copies = f"{work}/copies"
    stages = [
        ([JsonlReader(folder), minhash.MinhashDedupSignature(signatures, language=language)], cores),
        ([minhash.MinhashDedupBuckets(signatures, pairs)], minhash.MinhashConfig().num_buckets),
        ([minhash.MinhashDedupCluster(pairs, copies)], 1),
        (
            [JsonlReader(folder), minhash.MinhashDedupFilter(copies), JsonlWriter(f"{work}/kept", compression=None)],
            cores,
        ),
    ]
    for number, (steps, tasks) in enumerate(stages):
        logs = f"{work}/logs{number}"
        LocalPipelineExecutor(steps, tasks, min(tasks, cores), logging_dir=logs, start_method="fork").run()


def fineweb2(folder: str, work: str) -> None:
    """datatrove's three filters as FineWeb-2 sets them, on every core. `folder` has a folder for each language."""
    from datatrove.executor import LocalPipelineExecutor
    from datatrove.pipeline import filters
    from datatrove.pipeline.readers import JsonlReader
    from datatrove.pipeline.writers import JsonlWriter

    settings = json.loads(Path(__file__).with_name("fineweb2.json").read_bytes())
    for language in sorted(os.listdir(folder)):
        limits = settings[language]
        repetition = {key: limits[key] for key in ("dup_line_frac", "top_n_grams", "dup_n_grams")}
        turned_off = dict.fromkeys(("dup_para_frac", "dup_line_char_frac", "dup_para_char_frac"), 0)
        lines = {key: limits[key] for key in ("line_punct_thr", "new_line_ratio")}
        words = {
            key: limits[key] for key in ("min_avg_word_length", "max_avg_word_length", "max_non_alpha_words_ratio")
        }
        code = f"{language}_Ethi"
        steps = [
            JsonlReader(f"{folder}/{language}"),
            filters.GopherRepetitionFilter(language=code, **repetition, **turned_off),
            filters.FineWebQualityFilter(language=code, short_line_thr=999, char_duplicates_ratio=0.1, **lines),
            filters.GopherQualityFilter(language=code, stop_words=limits["stop_words"].split(), **words),
            JsonlWriter(f"{work}/kept", output_filename=language + "${rank}.jsonl", compression=None),
        ]
        LocalPipelineExecutor(steps, os.cpu_count(), logging_dir=f"{work}/logs-{language}", start_method="fork").run()


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
