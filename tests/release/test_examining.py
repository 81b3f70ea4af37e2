"""Real tokenizers against real releases, whatever is left of those. Each candidate is trained only once."""

import functools
import random
from dataclasses import replace
from pathlib import Path

import pytest

from fidelbpe import storage
from fidelbpe.config import merging
from fidelbpe.errors import GateError
from fidelbpe.flows.candidate import Built, build_candidates
from fidelbpe.flows.prepare import prepare_corpus
from fidelbpe.flows.publish import publish_all
from fidelbpe.plan import make_plan
from fidelbpe.release import examining
from fidelbpe.storage import manifests
from fidelbpe.tasks.runtime.run import run_of
from tests.release.hub_stand_in import REPO
from tests.support import HOME, lose, made_up_word, model_at, prose, write, write_jsonl

MARGIN = 0.02  # The default of gates.margin.
with_and_without_records = pytest.mark.parametrize("lost", [[], ["artifacts/records"]], ids=["with records", "without"])


def config_of(settings):
    overrides = {key.replace("__", "."): value for key, value in settings.items()}
    return merging.load(None, {"vocab_size": 1200, "evaluate.baseline": False} | overrides)


def articles(week):
    """The same articles under another date. Each has words of its own, which a tokenizer that has seen it remembers."""
    chance = random.Random(0)
    date = f"{week * 7}/03/2016"
    dated = []
    for seed in range(200):
        names = [made_up_word(chance, 6) for _ in range(3)]
        parts = [date] + prose(2, seed) + names * 3
        dated.append(" ".join(parts))
    return dated


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    """Gives the candidate that some settings make of one of these corpora."""
    folder = tmp_path_factory.mktemp("candidates")
    for corpus in ("corpus", "mixed", "more"):
        write(folder / corpus / "a.txt", prose(300, seed=1))
        write(folder / corpus / "b.txt", prose(300, seed=2))
    write(folder / "mixed/english.txt", prose(200, lang="eng"))
    write(folder / "more/0.txt", prose(600, seed=3))
    write(folder / "alike.txt", prose(600, seed=7))
    write(folder / "english.txt", prose(600, lang="eng"))
    pairs = zip(prose(400), prose(400, lang="eng"), strict=True)
    write_jsonl(folder / "pairs.jsonl", [{"amh": amharic, "eng": english} for amharic, english in pairs])
    for week in (1, 2, 3):
        write(folder / f"week{week}/news.txt", articles(week))

    @functools.cache
    def build(corpus, **settings):
        config = config_of({"data": str(folder / corpus), "out": str(folder / "store"), **settings})
        plan = make_plan(config, config_file=None)
        with run_of(config) as run:
            prepared = prepare_corpus(run, plan.inputs, config)
            [built] = build_candidates(run, plan.jobs_for(prepared, run.keep))
        return built.candidate

    return build


def publish(candidate, **settings):
    """The stage publish, into this test's own store. `settings` are those of `gates` and `publish`."""
    here = config_of(settings)
    config = candidate.config.model_copy(update={"out": here.out, "gates": here.gates, "publish": here.publish})
    moved = replace(candidate, config=config, store=storage.absolute(here.out))
    with run_of(config) as run:
        return publish_all(run, [Built(moved, last_tasks=[])]).to_json()


def refusal(candidate, **settings):
    with pytest.raises(GateError) as raised:
        publish(candidate, **settings)
    return str(raised.value)


def who_has_seen_the_texts(outcome):
    """For the texts on which a candidate was compared with the release before it."""
    texts = outcome["metrics"]["previous"]["texts"]
    return {text["seen_by"] for text in texts.values()}


@pytest.mark.parametrize(
    ("training", "publishing", "lost"),
    [
        pytest.param({}, {"publish__to": "shared"}, ["artifacts"], id="served from a folder"),
        pytest.param({}, {"publish__hub": REPO}, ["artifacts"], id="served from the Hub"),
        pytest.param({"recipe": "char"}, {}, [], id="lossy"),
        pytest.param({}, {}, [f"{HOME}/latest.json"], id="no pointer"),
        pytest.param({}, {}, ["artifacts/records"], id="no records"),
        pytest.param({}, {}, [f"{HOME}/latest.json", "artifacts/records"], id="neither"),
        pytest.param({"dedupe__heldout": 0}, {}, [], id="nothing held out"),
        pytest.param({"input__document": "file"}, {}, [], id="whole files"),
    ],
)
def test_a_worse_one_is_refused_and_a_better_one_passes_whatever_is_left(build, hub, training, publishing, lost):
    first = publish(build("corpus", **training), **publishing)
    lose(*lost)

    with_usual_recipe = {key: value for key, value in training.items() if key != "recipe"}
    worse_candidates = [
        build("english.txt", **with_usual_recipe),
        build("corpus", vocab_size=1000, **with_usual_recipe),
        build("corpus", vocab_size=1000, seed=1, **with_usual_recipe),
    ]
    for candidate in worse_candidates:
        error = refusal(candidate, **publishing)
        assert first["version"] in error
        assert "--set gates.regression=false" in error
    in_the_folder = first["version"] if "publish__to" in publishing else None
    assert manifests.latest("shared/tokenizer") == in_the_folder
    assert len(hub.commits) == (1 if "publish__hub" in publishing else 0)

    for prefix, size, seed in [("v2-", 1240, 0), ("v3-", 1260, 1)]:
        better = publish(build("corpus", vocab_size=size, seed=seed, **training), **publishing)
        assert better["published"]
        assert better["version"].startswith(prefix)


@with_and_without_records
@pytest.mark.parametrize("seed", [1, 2, 3])
def test_another_seed_is_compared_on_text_that_both_have_seen(build, lost, seed):
    publish(build("corpus", vocab_size=2000))
    lose(*lost)
    assert "tokens on corpus training text are +" in refusal(build("corpus", vocab_size=1800, seed=seed))
    equal = publish(build("corpus", vocab_size=2000, seed=seed))
    assert who_has_seen_the_texts(equal) == {"both"}


@with_and_without_records
def test_more_text_is_compared_on_what_neither_has_seen(build, lost):
    """On the text that both have seen, the release is far better, since it had less to remember."""
    publish(build("corpus", vocab_size=3000))
    lose(*lost)
    outcome = publish(build("more", vocab_size=3000))
    assert who_has_seen_the_texts(outcome) == {"neither"}


@with_and_without_records
def test_a_gain_on_new_text_does_not_hide_a_loss_on_the_old(build, lost):
    first = publish(build("corpus"))
    lose(*lost)
    assert f"held-out of {first['version']} are +" in refusal(build("mixed"))


def test_other_text_of_the_same_kind_passes_only_where_some_is_fair(build):
    publish(build("corpus"))
    assert publish(build("alike.txt", dedupe__heldout=0))["published"]
    # That release held nothing out, and the next has seen none of its text.
    assert "both have seen or that neither has" in refusal(build("corpus", vocab_size=2000))
    assert publish(build("corpus", vocab_size=2000), gates__regression=False)["published"]


@with_and_without_records
@pytest.mark.parametrize(
    ("amharic", "english"),
    [
        ({"input__columns": "amh"}, {"input__columns": "eng"}),
        ({"normalize__min_script_share": 0.5}, {"normalize__min_script_share": 0.5, "normalize__script": "Latin"}),
    ],
    ids=["columns", "filters"],
)
def test_the_same_file_read_in_another_way_is_other_text(build, lost, amharic, english):
    first = publish(build("pairs.jsonl", **amharic))
    lose(*lost)
    assert first["version"] in refusal(build("pairs.jsonl", **english))


@pytest.mark.parametrize("lossy", [{"recipe": "char"}, {"train__lowercase": True}])
def test_a_lossy_release_lets_in_no_tokenizer_whose_ids_are_spent_on_nothing(build, lossy):
    publish(build("corpus", **lossy))
    assert "past gates.margin" in refusal(build("corpus", train__reserved_tokens=300))
    assert publish(build("corpus"))["published"]


def test_a_release_that_lowercases_is_compared_where_that_changes_nothing(build):
    publish(build("corpus", train__lowercase=True))
    assert "past gates.margin" in refusal(build("corpus", train__forbid="[ሀ-ፐ]{3}"))


def test_losing_text_does_not_count_as_saving_tokens(build):
    publish(build("corpus"))
    error = refusal(build("english.txt", recipe="sentencepiece"))
    assert "characters of corpus held-out of v1" in error and "against 0.0%" in error


def test_a_tokenizer_that_loses_line_breaks_fails_the_probes(build):
    lost = examining.lost_probes(build("corpus", recipe="char").tokenizer)
    assert any("\n" in probe for probe in lost)
    assert examining.lost_probes(build("corpus").tokenizer) == []


def test_a_lossless_recipe_may_follow_a_lossy_one(build):
    publish(build("corpus", recipe="char"))
    outcome = publish(build("corpus", recipe="word"))
    on_held_out = outcome["metrics"]["previous"]["texts"]["corpus held-out"]
    assert on_held_out["difference"]["low"] > MARGIN
    assert outcome["latest"]
    assert "is lossy, which saves it tokens" in " ".join(outcome["metrics"]["notes"])


@pytest.mark.parametrize("lossy", [{"recipe": "char"}, {"recipe": "word", "train__lowercase": True}])
def test_lossy_does_not_replace_lossless_and_going_back_is_allowed(build, lossy):
    lossless = build("mixed", recipe="word")
    publish(lossless)
    assert "is lossless and this tokenizer is lossy" in refusal(build("mixed", **lossy))
    assert publish(build("mixed", **lossy), gates__regression=False)["published"]
    assert publish(lossless)["published"]
    assert model_at(HOME) == lossless.tokenizer.backend.data


def test_a_candidate_faces_the_release_that_beat_the_latest(build, tmp_path):
    lines = prose(500, seed=9)
    unseen = str(write(tmp_path / "unseen.txt", lines))
    first = build("corpus", vocab_size=1600, evaluate__files=unseen)
    second = build("corpus", vocab_size=1560, evaluate__files=unseen)
    third = build("corpus", vocab_size=1520, evaluate__files=unseen)

    def tokens(candidate):
        return sum(len(ids) for ids in candidate.tokenizer.encode_batch(lines))

    # Each step is within the margin, and the two together are not.
    assert tokens(second) / tokens(first) < 1 + MARGIN
    assert tokens(third) / tokens(second) < 1 + MARGIN
    assert tokens(third) / tokens(first) > 1 + MARGIN

    best = publish(first)["version"]
    latest = publish(second)["version"]
    error = refusal(third)
    assert f"against {best}" in error
    assert f"against {latest}" not in error

    # A loss that was accepted under a wider margin doesn't block the releases after it.
    assert publish(build("corpus"), gates__margin=0.5)["published"]
    assert publish(build("corpus", vocab_size=1210))["published"]


def test_going_back_to_a_tokenizer_does_not_forget_the_one_that_beat_it(build, tmp_path):
    unseen = str(write(tmp_path / "unseen.txt", prose(500, seed=9)))
    best = build("corpus", vocab_size=1600, evaluate__files=unseen)
    middle = build("corpus", vocab_size=1560, evaluate__files=unseen)
    worst = build("corpus", vocab_size=1520, evaluate__files=unseen)
    publish(middle)
    best_version = publish(best)["version"]
    assert publish(middle)["version"].startswith("v3-")
    assert f"against {best_version}" in refusal(worst)


def test_articles_crawled_again_with_another_date_pass(build):
    for week in (1, 2, 3):
        assert publish(build(f"week{week}/news.txt", vocab_size=4000, recipe="phrase"))["published"]
    assert "past gates.margin" in refusal(build("week1/news.txt", vocab_size=3000, recipe="phrase"))


def test_without_records_nothing_tells_which_articles_were_crawled_before(build):
    publish(build("week1/news.txt", vocab_size=4000))
    lose("artifacts/records")
    error = refusal(build("week2/news.txt", vocab_size=4000))
    assert "both have seen or that neither has" in error and "--set gates.regression=false" in error


def test_a_release_that_cannot_be_read_fails_the_gate(build):
    first = publish(build("corpus"))
    release = Path(first["release"])

    # While a compressed copy is left, the release can still be compared with.
    lose(release / "tokenizer.json")
    assert "tokens on" in refusal(build("corpus", vocab_size=300))

    lose(release / "tokenizer.json.gz", release / "tokenizer.fbpe")
    better = build("corpus", vocab_size=1210)
    error = refusal(better)
    assert "nothing can be compared" in error and "--set gates.regression=false" in error
    assert publish(better, gates__regression=False)["published"]
