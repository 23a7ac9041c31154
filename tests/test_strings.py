"""The search for a text's strings, against every alignment and against torch's CTC loss."""

import itertools
import math
import re
from collections import defaultdict

import numpy as np
import pytest
import torch
from stdnum import ean, iban

import jointinf as ji
from jointinf import fields
from jointinf.deadline import Deadline
from jointinf.errors import TooLargeError
from jointinf.fields.checksums import Luhn, WeightedSum
from jointinf.fields.field import Field
from jointinf.frames import Frames
from jointinf.runtime import kernels as runtime
from jointinf.search.strings import decoder, guides, totals, walk
from jointinf.search.strings.entry import items_of, strings
from jointinf.text import Text

NEVER = Deadline()
DIGITS = ["", *"0123456789"]
CHARACTERS = [*DIGITS, *"ABCDEFGHIJKLMNOPQRSTUVWXYZ<"]
PASSPORT = "L898902C36UTO7408122F1204159ZE184226B<<<<<10"
SMALL = ["", "0", "1", "2"]


def parity(string):
    return (int(string[0]) + 2 * int(string[1])) % 3 == int(string[2])


def luhn(string):
    return sum(sum(divmod(int(d) * (1 + i % 2), 10)) for i, d in enumerate(reversed(string))) % 10 == 0


def everything(string):
    return True


PARITY = WeightedSum((1, 2), 2, 3, shown="012")
CASES = {
    "any": (Text("[012]*", name="t"), everything, 0),
    "repeats": (Text("0{2}1?|1+2|(?:20)+", name="t"), everything, 0),
    "shortened": (Text("[01]+2?", name="t", max_length=3), lambda s: len(s) <= 3, 0),
    "callable": (Text("[012]+", name="t", check=lambda s: int(s) % 4 == 1), lambda s: int(s) % 4 == 1, 0),
    "check": (Field("[012]{3,4}", "t", PARITY), parity, 0),
    "two checks": (Field("[012]{3,}", "t", PARITY, Luhn()), lambda s: parity(s) and luhn(s), 0),
    "misprint": (Field("[012]{3,4}", "t", PARITY, misprint=0.2), parity, 0.2 / 0.8 / 2),
    "two misprints": (Field("[012]{3,}", "t", PARITY, Luhn(), misprint=0.5), lambda s: parity(s) and luhn(s), 1 / 29),
}


def every_alignment(logs, text, passes, odds):
    """The score of each string that is allowed."""
    paths = np.array(list(itertools.product(range(len(SMALL)), repeat=len(logs))))
    masses = defaultdict(list)
    for path, mass in zip(paths.tolist(), logs[np.arange(len(logs)), paths].sum(1).tolist(), strict=True):
        if mass > -math.inf:
            masses["".join(SMALL[c] for c, _ in itertools.groupby(path))].append(mass)
    return {
        string: np.logaddexp.reduce(mass) + (0 if passes(string) else math.log(odds))
        for string, mass in masses.items()
        if re.fullmatch(text.pattern, string) and (passes(string) or odds)
    }


def random_logs(seed):
    """From flat to far too sharp for plain products, some with impossible labels."""
    rng = np.random.default_rng(seed)
    logits = rng.normal(size=(3 + seed % 4, len(SMALL))) * [0.3, 2, 12, 150, 900][seed % 5]
    if seed % 3 == 0:
        logits[np.arange(len(logits)), rng.integers(len(SMALL), size=len(logits))] = -math.inf
    return logits - np.logaddexp.reduce(logits, 1, keepdims=True)


def printed(string, labels=CHARACTERS, sharpness=9.0, noise=1.0, seed=0):
    """Logits with one frame for each character, and two blank ones after it."""
    path = [column for character in string for column in (labels.index(character), 0, 0)]
    logits = np.random.default_rng(seed).normal(size=(len(path), len(labels))) * noise
    logits[np.arange(len(path)), path] += sharpness
    return logits


def ctc(logits, string, labels=CHARACTERS):
    logs, target = torch.tensor(logits).log_softmax(1), torch.tensor([labels.index(c) for c in string])
    return -torch.nn.functional.ctc_loss(logs, target, (len(logs),), (len(target),), reduction="sum").item()


@pytest.fixture
def interpreted(monkeypatch):
    monkeypatch.setattr(runtime.Kernel, "for_work", lambda kernel, *_: kernel.plain)


@pytest.fixture
def compiled(monkeypatch):
    monkeypatch.setattr(runtime.Kernel, "for_work", lambda kernel, *_: kernel.compiled())


def assert_streams_every_string(case, seeds):
    text, passes, odds = CASES[case]
    for seed in seeds:
        logs = random_logs(seed)
        expected = every_alignment(logs, text, passes, odds)
        stream = strings(text, Frames(logits=logs, labels=SMALL))
        while stream.bound > -math.inf:
            assert stream.extend(len(stream.found) + 1, NEVER)
            left = expected.keys() - {candidate.string for candidate in stream.found}
            assert all(expected[string] <= stream.bound + 1e-9 for string in left)
        assert {c.string: c.score for c in stream.found} == pytest.approx(expected, abs=1e-9)
        assert [c.score for c in stream.found] == pytest.approx(sorted(expected.values(), reverse=True), abs=1e-9)
        assert all(bool(c.penalty) != passes(c.string) for c in stream.found)


@pytest.mark.parametrize("case", CASES)
def test_strings_come_in_the_order_that_summing_every_alignment_gives(case, compiled):
    assert_streams_every_string(case, range(40))


@pytest.mark.parametrize("case", CASES)
def test_the_interpreter_gives_the_same_strings(case, interpreted):
    assert_streams_every_string(case, range(5))


@pytest.mark.parametrize("case", ["check", "two checks", "misprint", "two misprints"])
@pytest.mark.parametrize("cells", [(60, 400_000), (400_000,)])
def test_changing_to_a_guide_that_knows_the_checks_keeps_the_order(case, cells, monkeypatch, compiled):
    monkeypatch.setattr(decoder, "TURNS", (1, 1))
    monkeypatch.setattr(guides, "FINER_CELLS", cells)
    monkeypatch.setattr(guides, "_lazily", guides._lazily.__wrapped__)
    assert_streams_every_string(case, range(10))


def test_tabulating_only_the_branches_that_are_reached_keeps_the_order(monkeypatch, compiled):
    monkeypatch.setattr(guides, "WIDE", 0)
    monkeypatch.setattr(guides, "plain", guides.plain.__wrapped__)
    assert_streams_every_string("repeats", range(40))


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("cheap", [0, totals.CHEAP])
@pytest.mark.parametrize("tolerance", [0.3, 1e-3])
def test_bounds_hold_the_posterior_and_close_to_the_tolerance(case, cheap, tolerance, monkeypatch, compiled):
    monkeypatch.setattr(totals, "CHEAP", cheap)
    text, passes, odds = CASES[case]
    for seed in range(15):
        logs = random_logs(seed)
        if scores := list(every_alignment(logs, text, passes, odds).values()):
            stream = strings(text, Frames(logits=logs, labels=SMALL))
            lower, upper = stream.posterior(stream.best(NEVER).candidate, tolerance, NEVER)
            assert lower - 1e-9 <= math.exp(max(scores) - np.logaddexp.reduce(scores)) <= upper + 1e-9
            assert upper - lower <= (0 if cheap and text.check is None else tolerance)


def test_a_full_beam_widens_the_bounds_and_keeps_them_true(monkeypatch, interpreted):
    monkeypatch.setattr(totals, "CHEAP", 0)
    monkeypatch.setattr(totals, "BEAM", 3 * len(SMALL))
    text, passes, odds = CASES["misprint"]
    logs = random_logs(11)
    scores = list(every_alignment(logs, text, passes, odds).values())
    stream = strings(text, Frames(logits=logs, labels=SMALL))
    lower, upper = stream.posterior(stream.best(NEVER).candidate, 1e-3, NEVER)
    assert lower + 1e-3 < math.exp(max(scores) - np.logaddexp.reduce(scores)) <= upper


@pytest.mark.parametrize(
    ("text", "truth"),
    [(fields.iban(), "GB82WEST12345698765432"), (fields.mrz(), PASSPORT), (fields.vin(), "1M8GDM9AXKP042788")],
)
def test_likelihoods_of_noisy_lines_are_torchs_and_none_is_below_the_truths(text, truth, compiled):
    for seed in range(6):
        logits = printed(truth, noise=2.0, seed=seed)
        stream = strings(text, Frames(logits=logits, labels=CHARACTERS))
        assert stream.extend(3, NEVER)
        assert all(text.allows(c.string) for c in stream.found)
        assert [c.score for c in stream.found] == pytest.approx([ctc(logits, c.string) for c in stream.found])
        assert stream.found[0].score + 1e-9 >= stream.likelihood(truth) == pytest.approx(ctc(logits, truth))


def test_a_built_in_check_gives_the_strings_and_the_posterior_of_the_same_check_as_a_function(compiled):
    asked = Text(r"DE\d{20}|NL\d\d[A-Z]{4}\d{10}", name="t", check=lambda s: iban.is_valid(s, check_country=False))
    frames = Frames(logits=printed("NL91ABNA0417164300", sharpness=10, noise=1.5), labels=CHARACTERS)
    ours, theirs = strings(fields.iban(["DE", "NL"]), frames), strings(asked, frames)
    assert ours.extend(3, NEVER) and theirs.extend(3, NEVER)
    assert ours.found[:3] == theirs.found[:3]
    lower, upper = ours.posterior(ours.found[0], 1e-3, NEVER)
    wide = theirs.posterior(theirs.found[0], 0.2, NEVER)
    assert upper - lower <= 1e-3 and wide[0] <= upper and lower <= wide[1]


def test_a_clear_misprint_is_read_as_printed_and_pays_its_odds():
    frames = Frames(logits=printed("4006381333932", DIGITS, sharpness=14), labels=DIGITS)
    assert ean.is_valid(strings(fields.ean13(), frames).best(NEVER).candidate.string)
    read = strings(fields.ean13(misprint=0.02), frames).best(NEVER).candidate
    assert (read.string, read.penalty) == ("4006381333932", pytest.approx(math.log(0.98 / (0.02 / 9))))


def test_a_long_line_does_not_underflow(compiled):
    truth = "".join(np.random.default_rng(0).choice(list("0123456789"), 600))
    logits, labels = printed(truth, [*DIGITS, "?"], sharpness=12), [*DIGITS, "?"]
    logits[:, -1] = 12
    status, best, _ = strings(Text(r"\d+", name="t"), Frames(logits=logits, labels=labels)).best(NEVER)
    assert (status, best.string, best.score) == ("optimal", truth, pytest.approx(ctc(logits, truth, labels)))
    assert math.exp(best.score) == 0


def test_one_of_very_many_equally_likely_strings_is_proved_best(compiled):
    probs = np.array([[0, 0.5, 0.5], [1, 0, 0]] * 60)
    outcome = strings(Text("[ab]+", name="t"), Frames(probs, labels=["", "a", "b"])).best(NEVER, work=200_000)
    assert (outcome.status, outcome.candidate.score) == ("optimal", pytest.approx(60 * math.log(0.5)))


@pytest.mark.parametrize("frames", [0, 12, 13])
def test_a_line_that_is_too_short_is_infeasible(frames):
    text = Text("0{13}" if frames == 13 else r"\d{13}", name="t")
    assert strings(text, Frames(np.full((frames, 11), 1 / 11), labels=DIGITS)).best(NEVER).status == "infeasible"


def test_no_frames_spell_the_empty_string():
    stream = strings(Text(r"\d*", name="t"), Frames([], labels=DIGITS))
    assert stream.best(NEVER).candidate == ("", 0, 0) and stream.posterior(stream.found[0], 0, NEVER) == (1, 1)
    assert (stream.likelihood(""), stream.likelihood("1")) == (0, -math.inf)


@pytest.mark.parametrize("text", [fields.iban(), fields.mrz(), fields.vin(), fields.card_number()], ids=str)
@pytest.mark.parametrize(("seconds", "work"), [(0, math.inf), (None, 1_000_000)])
def test_noise_gets_a_string_that_obeys_the_rules_and_a_gap(text, seconds, work, compiled):
    logits = np.random.default_rng(0).normal(size=(100, len(CHARACTERS)))
    status, best, gap = strings(text, Frames(logits=logits, labels=CHARACTERS)).best(Deadline(seconds), work)
    assert status == "feasible" and 0 < gap < math.inf and text.allows(best.string)
    assert best.score == pytest.approx(ctc(logits, best.string))


def test_uniform_frames_get_a_string_of_an_open_pattern(compiled):
    frames = Frames(np.full((145, len(CHARACTERS)), 1 / len(CHARACTERS)), labels=CHARACTERS)
    assert strings(Text(".+", name="t"), frames).best(NEVER, work=100_000).status == "feasible"


def test_a_search_that_fills_its_memory_stops_with_a_gap(monkeypatch, compiled):
    monkeypatch.setattr(walk, "MAX_TREE", 50_000)
    frames = Frames(logits=np.random.default_rng(0).normal(size=(100, len(CHARACTERS))) / 4, labels=CHARACTERS)
    assert strings(fields.vin(), frames).best(NEVER, math.inf).status == "feasible"


def test_the_gap_covers_the_optimum_and_the_search_goes_on_where_it_stopped(compiled):
    for seed in range(10):
        frames = Frames(logits=np.random.default_rng(seed).normal(size=(24, 11)) * 2, labels=DIGITS)
        stream = strings(fields.ean13(), frames)
        status, guess, gap = stream.best(NEVER, work=500)
        optimum = strings(fields.ean13(), frames).best(NEVER, math.inf).candidate
        assert status == "feasible" and guess.score - 1e-9 <= optimum.score <= guess.score + gap
        assert stream.best(NEVER, math.inf) == ("optimal", optimum, 0)


def test_a_check_that_nothing_passes_ends_as_unknown(compiled):
    text = Text(r"\d{13}", name="t", check=lambda string: False)
    frames = Frames(logits=printed("4006381333931", DIGITS), labels=DIGITS)
    assert strings(text, frames).best(NEVER, work=500_000).status == "unknown"


def test_a_batch_gives_what_single_calls_give(compiled):
    text = fields.iban(misprint=0.01)
    lines = [printed("DE89370400440532013000", noise=1 + seed / 4, seed=seed) for seed in range(6)]
    lines += [printed("NL91ABNA0417164300", sharpness=800), printed("NL91ABNA041716430", sharpness=800), lines[0][:5]]
    padded = np.full((len(lines), 66, len(CHARACTERS)), math.nan)
    for row, line in zip(padded, lines, strict=True):
        row[: len(line)] = line
    items = items_of(text, Frames(logits=padded, labels=CHARACTERS, lengths=list(map(len, lines))))
    items.insert(2, {"nl91 abna 0417 1643 00": 0.5})
    expected = [strings(text, scores).best(NEVER) for scores in items]
    results = ji.compile(text).solve_batch(items)
    assert [own.value(text) for own in list(results)[:9]] == [outcome.candidate.string for outcome in expected[:9]]
    assert results.status.tolist() == [outcome.status for outcome in expected]
    assert [outcome.status for outcome in expected] == ["optimal"] * 9 + ["infeasible"]


def test_a_fault_in_a_batch_names_its_item():
    lines = [Frames(np.full((20, 11), value), labels=DIGITS) for value in (1 / 11, math.nan)]
    with pytest.raises(ValueError, match="Frame 0 of ean13 in item 1 holds NaN"):
        ji.compile(fields.ean13()).solve_batch(lines)


def test_listed_strings_are_normalised_added_up_and_filtered():
    stream = strings(fields.amount(), {"7.00": 0.35, "1,00": 0.2, "$ 1.00": 0.2, "1.0": 0.25, "2.00": 0})
    assert [(c.string, math.exp(c.score)) for c in stream.found] == [("1.00", 0.4), ("7.00", pytest.approx(0.35))]
    assert stream.posterior(stream.best(NEVER).candidate, 0, NEVER) == pytest.approx((0.4 / 0.75,) * 2)
    assert (stream.greedy(), stream.likelihood("1.00"), stream.likelihood("2.00")) == ("1.00", math.log(0.4), -math.inf)
    assert strings(fields.amount(), {"none": 1}).best(NEVER).status == "infeasible"


@pytest.mark.parametrize("row", [{"1.00": -0.1}, {"1.00": 97}, {"1.00": math.nan}, {"1.00": "high"}, {100: 0.5}, [0.5]])
def test_scores_that_are_no_list_of_probabilities_are_refused(row):
    with pytest.raises((TypeError, ValueError), match="amount"):
        strings(fields.amount(), row)


def test_a_table_past_the_limit_is_refused_before_it_is_filled():
    with pytest.raises(TooLargeError, match="5,000 frames are too many"):
        strings(Text(".{500}", name="t"), Frames(np.full((5000, 11), 1 / 11), labels=DIGITS))


@pytest.mark.parametrize("misprint", [0, 0.2])
def test_bounds_from_the_best_strings_branch_alone_hold_the_posterior(misprint, monkeypatch, compiled):
    text = Field(
        "00[012]{2}|01[01]{1,2}|02[12]2?|100?1|11[02]+|120|2[01]2{1,2}|22[01]1", "t", PARITY, misprint=misprint
    )
    monkeypatch.setattr(totals, "CHEAP", 0)
    within, sizes = totals._within, set()
    monkeypatch.setattr(totals, "_within", lambda *given: sizes.add(len(given[1].moves)) or within(*given))
    for seed in range(60):
        logs = random_logs(seed)
        if expected := every_alignment(logs, text, parity, misprint / (1 - misprint) / 2):
            true = math.exp(max(expected.values()) - np.logaddexp.reduce(list(expected.values())))
            stream = strings(text, Frames(logits=logs, labels=SMALL))
            lower, upper = stream.posterior(stream.best(NEVER).candidate, 0.3, NEVER)
            assert lower - 1e-9 <= true <= upper + 1e-9 <= lower + 0.3 + 1e-6
    assert min(sizes) < len(text.language.pattern.moves) / 2
