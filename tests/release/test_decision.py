"""The gates and the decision as functions: no corpus, no store and no run."""

from dataclasses import replace

import pytest

from fidelbpe.config.releasing import Gates
from fidelbpe.evaluation import gates
from fidelbpe.evaluation.gates import BetterRelease, ChangedIds, Comparison, DamagedIncumbent, Examination, Incumbent
from fidelbpe.evaluation.metrics import (
    Metrics,
    Role,
    RoundTripFailure,
    Scoreboard,
    TextComparison,
    TextMetrics,
    TokenizerMetrics,
)
from fidelbpe.evaluation.statistics import Difference
from fidelbpe.release.decision import Held, Publish, Refused, Standing, Unchanged, Withdrawn, decide, in_words
from fidelbpe.storage.manifests import Pointer

V1 = "v1-aaaaaaaa"
V2 = "v2-bbbbbbbb"
# Where a candidate stands: it would be the first release, it would be the second, or it is the latest already.
FIRST = Standing(V1, is_stored=False, pointer=Pointer(None, []), served=[])
SECOND = Standing(V2, is_stored=False, pointer=Pointer(V1, []), served=[V1])
LATEST = Standing(V1, is_stored=True, pointer=Pointer(V1, []), served=[V1])


def tokenizer(role=Role.CANDIDATE, reconstruction=1.0):
    figures = TextMetrics(
        lines=1000,
        bytes=9000,
        tokens=1000,
        reconstruction=reconstruction,
        failures=[] if reconstruction == 1 else [RoundTripFailure("ቡና", "ቡ")],
        characters_per_token=3.0,
        bytes_per_token=9.0,
        tokens_per_word=1.5,
        unknown_rate=0.0,
        partial_character_share=0.0,
        vocabulary_used=0.5,
        renyi_efficiency=0.5,
        bigram_bits_per_byte=None,
    )
    return TokenizerMetrics(
        name="mine",
        role=role,
        rare_tokens=0,
        vocab_size=1200,
        ethiopic_coverage=1.0,
        unreachable_tokens=0,
        texts={"news": figures},
    )


def compared(change, *, noise=0.001, lost_characters=0.0):
    """The candidate needs `change` more tokens than a release, give or take `noise`."""
    on_news = TextComparison(
        lines=1000,
        tokens=round(100_000 * (1 + change)),
        previous_tokens=100_000,
        lost_characters=lost_characters,
        previous_lost_characters=0.0,
        difference=Difference(change, low=change - noise, high=change + noise),
    )
    return Comparison({"news": on_news})


def examination(*incumbents, **facts):
    return replace(Examination(Scoreboard(tokenizer(), []), incumbents), **facts)


def test_a_sound_first_candidate_is_published():
    decision = decide(FIRST, examination(), Gates())
    assert isinstance(decision, Publish)
    assert decision.version == V1
    assert decision.report.passed == ["every exported form gives the same ids", "it gives back every line exactly"]


@pytest.mark.parametrize(
    ("comparison", "expected"),
    [
        (compared(-0.05), Publish),
        (compared(0.019), Publish),
        (compared(0.021), Refused),
        (compared(0.05, noise=0.06), Publish),
        (compared(-0.30, lost_characters=0.03), Refused),
    ],
    ids=["better", "within", "past", "by chance", "by losing characters"],
)
def test_the_margin(comparison, expected):
    candidate = examination(Incumbent(V1, comparison))
    assert isinstance(decide(SECOND, candidate, Gates()), expected)
    assert isinstance(decide(SECOND, candidate, Gates(regression=False)), Publish)


def test_being_worse_on_the_releases_own_text_is_enough_to_fail():
    much_worse = compared(0.5).texts["news"]
    comparison = replace(compared(-0.2), on_their_texts={f"news of {V1}": much_worse})
    report = decide(SECOND, examination(Incumbent(V1, comparison)), Gates()).report
    assert report.failures == [
        f"tokens on news of {V1} are +50.0% (+49.9% to +50.1%) against {V1}, past gates.margin = 0.02"
    ]
    assert report.overrides == ["gates.regression=false"]


def test_without_fair_text_the_gate_fails_unless_the_candidate_cannot_be_worse():
    incumbent = Incumbent(V1, replace(compared(-0.2), covers_their_text=False))
    report = decide(SECOND, examination(incumbent), Gates()).report
    assert "both have seen or that neither has" in report.failures[0]
    assert report.overrides == ["gates.regression=false"]

    exempt = examination(replace(incumbent, cannot_be_worse=True))
    assert isinstance(decide(SECOND, exempt, Gates()), Publish)


def test_every_release_that_is_served_must_be_matched():
    elsewhere = "v7-cccccccc"
    candidate = examination(Incumbent(V1, compared(-0.1)), Incumbent(elsewhere, compared(0.1)))
    decision = decide(replace(SECOND, served=[V1, elsewhere]), candidate, Gates())
    [failure] = decision.report.failures
    assert elsewhere in failure
    assert decision.report.previous.version == V1


@pytest.mark.parametrize(
    ("facts", "message"),
    [
        ({"broken_forms": {"merges.txt": "it differs"}}, "merges.txt is broken: it differs"),
        ({"lost_probes": ["a\nb"]}, r"'a\nb' is not reconstructed"),
        (
            {"scoreboard": Scoreboard(tokenizer(reconstruction=0.999), [])},
            "reconstruction on news is 99.90%, not 100.00%; the first failure is 'ቡና'",
        ),
    ],
)
def test_no_setting_lets_an_unsound_candidate_through(facts, message):
    decision = decide(FIRST, examination(**facts), Gates(regression=False, margin=100))
    assert isinstance(decision, Refused)
    assert decision.report.failures == [message]
    assert decision.report.overrides == []


@pytest.mark.parametrize(("ours", "expected"), [(0.9, Publish), (0.89, Refused)])
def test_an_extension_may_lose_what_its_base_does_and_no_more(ours, expected):
    scoreboard = Scoreboard(tokenizer(reconstruction=ours), [tokenizer(Role.BASE, reconstruction=0.9)])
    assert isinstance(decide(FIRST, examination(scoreboard=scoreboard), Gates()), expected)


@pytest.mark.parametrize(("is_lossless", "expected"), [(True, Refused), (False, Publish)])
def test_a_lossy_recipe_may_only_follow_a_lossy_one(is_lossless, expected):
    incumbent = Incumbent(V1, compared(-0.1), is_lossless=is_lossless)
    candidate = examination(incumbent, lost_probes=["A"], is_lossy_by_design=True)
    assert isinstance(decide(SECOND, candidate, Gates()), expected)


def test_changed_ids_are_noted_and_refused_only_under_keep_ids():
    changed = ChangedIds(count=3, out_of=1200, first_id=700, first_token="ቡና")
    candidate = examination(Incumbent(V1, compared(-0.1), changed_ids=changed))
    allowed = decide(SECOND, candidate, Gates())
    assert isinstance(allowed, Publish)
    assert allowed.report.notes[0].startswith(f"Ids differ from {V1}")
    refused = decide(SECOND, candidate, Gates(keep_ids=True))
    assert "the first is 700, [ቡና]" in refused.report.failures[0]
    assert refused.report.overrides == ["gates.keep_ids=false"]


def test_a_release_that_cannot_be_read_blocks_all_but_its_own_repair():
    damaged = DamagedIncumbent(V1, "store/v1", is_this_candidate=False)
    refused = decide(SECOND, examination(damaged), Gates(keep_ids=True))
    assert refused.report.overrides == ["gates.regression=false", "gates.keep_ids=false"]
    assert isinstance(decide(SECOND, examination(damaged), Gates(regression=False)), Publish)
    repaired = replace(damaged, is_this_candidate=True)
    assert isinstance(decide(SECOND, examination(repaired), Gates(keep_ids=True)), Publish)


def test_small_steps_cannot_add_up_past_the_margin():
    settings = Gates()
    tokens = {"v0": 1.0}
    latest = "v0"
    leads = {}
    for step in range(1, 9):
        candidate_tokens = 1 + 0.006 * step
        better_releases = []
        for version, lead in leads.items():
            if gates.must_be_faced(lead, settings):
                comparison = compared(candidate_tokens / tokens[version] - 1)
                better_releases.append(BetterRelease(version, lead, comparison))
        against_latest = compared(candidate_tokens / tokens[latest] - 1)
        incumbent = Incumbent(latest, against_latest, better_releases=better_releases)
        decision = decide(SECOND, examination(incumbent), settings)
        if isinstance(decision, Publish):
            latest = f"v{step}"
            tokens[latest] = candidate_tokens
            leads = decision.report.leads
    # The fourth step is 0.6% worse than the third, and 2.4% worse than the first release.
    assert latest == "v3"


@pytest.mark.parametrize(("gain", "expected"), [(0.049, Held), (0.051, Publish)])
def test_min_gain_holds_a_sound_candidate(gain, expected):
    candidate = examination(Incumbent(V1, compared(-gain)))
    assert isinstance(decide(SECOND, candidate, Gates(min_gain=0.05)), expected)


def test_growing_without_new_tokens_is_held():
    candidate = examination(Incumbent(V1, compared(0), is_same_tokenizer=True), is_growing=True)
    decision = decide(SECOND, candidate, Gates())
    assert isinstance(decision, Held)
    assert decision.latest == V1
    assert decision.reason == f"There is no new text to grow {V1} from."


def test_the_latest_release_is_judged_again_only_if_its_pointer_is_lost_or_another_is_served():
    unsound = examination(lost_probes=["a"])
    assert decide(LATEST, unsound, Gates()) == Unchanged(V1, report=None)

    without_pointer = replace(LATEST, pointer=Pointer(V1, [], is_lost=True))
    beside_another = replace(LATEST, served=[V1, V2])
    for standing in (without_pointer, beside_another):
        assert isinstance(decide(standing, unsound, Gates()), Refused)
        assert isinstance(decide(standing, examination(), Gates()), Unchanged)


def test_a_withdrawn_release_stays_so_however_good_it_is():
    standing = Standing(V2, is_stored=True, pointer=Pointer(V1, withdrawn=[V2]), served=[V1], is_withdrawn=True)
    candidate = examination(Incumbent(V1, compared(-0.5)))
    assert decide(standing, candidate, Gates(regression=False)) == Withdrawn(V2, latest=V1)


@pytest.mark.parametrize(
    ("decision", "headline"),
    [
        (Publish(V2, gates.GateReport()), f"Published mine {V2} (1,200 tokens)."),
        (Unchanged(V1, None), f"Nothing new to publish. The latest mine is still {V1}."),
        (
            Held(V1, "It gains little.", gates.GateReport()),
            f"Held, and not published. It gains little. The latest mine is still {V1}.",
        ),
        (
            Withdrawn(V2, V1),
            f"This tokenizer is {V2}, which was rolled back and stays so. The latest mine is still {V1}.",
        ),
        (Refused(gates.GateReport()), "A gate failed, so 'mine' was not published."),
    ],
)
def test_each_decision_has_its_words(decision, headline):
    scoreboard = Scoreboard(tokenizer(), [])
    metrics = Metrics("mine", "phrase", scoreboard, corpus=[], notes=[], doubtful_tokens={}, left_out={})
    wording = in_words(decision, metrics)
    assert wording.headline == headline
    assert wording.verdict == "On news, a token holds 3.00 characters. No baseline was trained to compare it with."
