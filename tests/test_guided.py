"""The guided search: long rules over a chain, however they are spelt."""

import itertools

import cpmpy as cp
import numpy as np
import pytest

import jointinf as ji
from jointinf.search.guided import Guided

LETTERS = "abcdefghijklm"


def few_starts(tags, field):
    return (tags[0] == field) + cp.sum([(b == field) & (a != field) for a, b in itertools.pairwise(tags)]) <= 1


def named_starts(tags, field):
    starts = cp.boolvar(shape=len(tags), name=f"starts{field}")
    defined = [starts[i] == ((tags[i] == field) & (tags[i - 1] != field if i else True)) for i in range(len(tags))]
    return cp.all([*defined, cp.sum(starts) <= 1])


SPELLINGS = {
    "contiguous": ji.rules.contiguous,
    "regex": lambda tags, f: ji.rules.pattern(tags, "[^{0}]*{0}*[^{0}]*".format(LETTERS[f]), LETTERS[: tags[0].ub + 1]),
    "count": few_starts,
    "variables": named_starts,
}


def citation(n, fields, spelling, penalty=None, transitions=None):
    tags = cp.intvar(0, fields - 1, shape=n, name="tag")
    rules = [SPELLINGS[spelling](tags, field) for field in range(fields)]
    factors = [] if transitions is None else [ji.Factor((tags[:-1], tags[1:]), transitions)]
    factors += [ji.Soft(rule, penalty) for rule in rules if penalty]
    return ji.compile(cp.Model([] if penalty else rules), tags, factors=factors)


@pytest.fixture
def always_guided(only):
    only("guided")


@pytest.fixture(params=["at once", "after sharing the costs"])
def either_bound(request, monkeypatch):
    if request.param != "at once":
        bounds = Guided._bounds
        monkeypatch.setattr(Guided, "_bounds", lambda *args: itertools.islice(bounds(*args), 1, None))


@pytest.mark.parametrize("paired", [False, True])
@pytest.mark.parametrize(
    ("spelling", "penalty"), [*itertools.product(SPELLINGS, [None]), ("contiguous", 0.7), ("count", 0.7)]
)
def test_readings_come_in_the_order_of_brute_force(spelling, penalty, paired, only, either_bound):
    only("guided" if paired or spelling != "variables" else "bestfirst")
    rng, n = np.random.default_rng(0), 6
    transitions, words = rng.normal(size=(4, 4)) * paired, np.array(list(itertools.product(range(4), repeat=n)))
    runs = np.stack([(np.diff(words == field, prepend=False) & (words == field)).sum(1) for field in range(4)], 1)
    problem = citation(n, 4, spelling, penalty, transitions if paired else None)
    for trial in range(6):
        probs, observed = rng.dirichlet(np.ones(4), size=n), (rng.random(n) < 0.6) | (trial % 2 == 0)
        scores = (np.log(probs)[np.arange(n), words] * observed).sum(1) + transitions[words[:, :-1], words[:, 1:]].sum(
            1
        )
        scores -= np.where(runs > 1, penalty or np.inf, 0).sum(1)
        fits = words[:, 2] == 1 if trial > 3 else scores < np.inf
        keys = np.c_[words[:, observed | paired], (runs > 1) * bool(penalty)]
        ranked = {tuple(key): score for key, score in zip(keys[fits], scores[fits], strict=True) if score > -np.inf}
        given = {problem.variables[2]: 1} if trial > 3 else None
        results = problem.k_best(ji.Scores(probs, observed=observed), 30, given=given)
        assert ({result.backend for result in results} == {"guided"}) == (paired or spelling != "variables")
        assert [result.score for result in results] == pytest.approx(sorted(ranked.values(), reverse=True)[:30])


def test_unique_takes_the_first_reading_that_settles_the_gaps(always_guided):
    problem = citation(5, 3, "contiguous")
    probs = [[0.5, 0.3, 0.2], [np.nan] * 3, [0.2, 0.7, 0.1], [0.1, 0.1, 0.8], [0.1, 0.1, 0.8]]
    result = problem.solve(ji.Scores(probs, observed=[1, 0, 1, 1, 1]), unique=True)
    assert (result.backend, result.value(problem.variables).tolist()) == ("guided", [1, 1, 1, 2, 2])
    assert result.stats.rejected == ({"tag[0]": 0, "tag[2]": 1, "tag[3]": 2, "tag[4]": 2},)


def best_runs(logs):
    """The optimum over sets of finished fields, by dynamic programming."""
    fields = logs.shape[1]
    best = np.full((2**fields, fields), -np.inf)
    best[2 ** np.arange(fields), np.arange(fields)] = logs[0]
    for row in logs[1:]:
        ended = best.max(1)
        for field in range(fields):
            sets = np.flatnonzero(np.arange(2**fields) >> field & 1)
            best[sets, field] = np.maximum(best[sets, field], ended[sets ^ 1 << field]) + row[field]
    return best.max()


def noisy_citation(n, fields, noise):
    rng = np.random.default_rng(0)
    logits = 4 * np.eye(fields)[np.sort(rng.integers(fields, size=n))] + noise * rng.normal(size=(n, fields))
    return logits - np.logaddexp.reduce(logits, 1, keepdims=True)


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_thirteen_fields_are_guided_however_the_rule_is_spelt(spelling):
    logs = noisy_citation(30, 13, 1.5)
    result = citation(30, 13, spelling, transitions=np.zeros((13, 13))).solve(ji.Scores(logits=logs))
    assert (result.backend, result.status, result.score) == ("guided", "optimal", pytest.approx(best_runs(logs)))
    assert result.corrections


def test_flat_scores_are_solved_by_sharing_the_costs():
    logs = noisy_citation(40, 13, 3)
    result = citation(40, 13, "contiguous").solve(ji.Scores(logits=logs))
    assert (result.backend, result.status, result.score) == ("guided", "optimal", pytest.approx(best_runs(logs)))
    assert len(result.corrections) > 10


def test_when_time_runs_out_the_answer_is_good_and_its_gap_holds():
    logs = noisy_citation(40, 13, 3)
    result, optimum = citation(40, 13, "contiguous").solve(ji.Scores(logits=logs), time_limit=1e-4), best_runs(logs)
    assert result.status == "feasible"
    assert 1.15 * optimum < result.score <= optimum + 1e-9 <= result.score + result.stats.gap < 0.5 * optimum


def test_cpsat_takes_over_from_a_search_that_gives_up(monkeypatch, only):
    only("guided", "cpsat")
    monkeypatch.setattr("jointinf.search.guided.STARTS", 1)
    monkeypatch.setattr("jointinf.search.guided.STEPS", 0)
    monkeypatch.setattr("jointinf.search.guided.STRIDE", 8)
    logs = noisy_citation(10, 5, 6)
    result = citation(10, 5, "contiguous").solve(ji.Scores(logits=logs))
    assert (result.backend, result.score) == ("cpsat", pytest.approx(best_runs(logs)))


def test_plain_counts_without_factors_are_left_to_other_routes():
    tags, cells = cp.intvar(0, 13, shape=30, name="tag"), cp.boolvar(shape=(10, 10), name="cell")
    counts = cp.Model([cp.Count(tags, value) <= 1 for value in range(13)], tags[:-1] + tags[1:] != 3)
    assert "guided" not in ji.compile(counts, tags).describe()
    assert "guided" not in ji.compile(cp.Model([cp.sum(line) == 1 for line in [*cells, *cells.T]]), cells).describe()
