"""`solve` and its cache, `solve_ragged`, and what results offer."""

import pickle

import cpmpy as cp
import numpy as np
import pandas as pd
import pytest

import jointinf as ji
from jointinf_cpsat import CpSat
from models import noisy_boards, sudoku


class Counting:
    """A real backend that notes each compilation."""

    name = "counting"
    compiled = []  # noqa: RUF012

    def compile(self, rules):
        self.compiled.append(rules)
        return CpSat().compile(rules)


def test_a_loop_compiles_once_whatever_each_item_scores():
    Counting.compiled.clear()
    for at in range(4):
        cells = cp.intvar(1, 40, shape=4, name="cached")
        result = ji.solve(
            cp.Model(cp.sum(cells) == 4), {cells[at]: np.arange(40, 0, -1)[::-1] / 820}, backend=Counting()
        )
        assert result.corrections[0].variable is cells[at]
    assert len(Counting.compiled) == 1


def test_an_edited_model_is_never_stale():
    x = cp.intvar(0, 2, name="x")
    model, probs = cp.Model(x >= 0), {x: [0.5, 0.3, 0.2]}
    problem = ji.compile(model, x)
    assert ji.solve(model, probs).value(x) == 0
    model += x != 0
    assert ji.solve(model, probs).value(x) == 1
    assert problem.solve(probs).value(x) == 0
    model.minimize(x)
    with pytest.raises(ValueError, match="has an objective"):
        ji.solve(model, probs)


def test_a_users_own_global_constraint_is_decomposed(backend):
    class Apart(cp.expressions.globalconstraints.GlobalConstraint):
        def decompose(self):
            gap = cp.intvar(-5, 5)
            return [abs(gap) >= 2], [gap == self.args[0] - self.args[1]]

    pair = cp.intvar(0, 2, shape=2, name="pair")
    result = ji.solve(cp.Model(Apart("apart", tuple(pair))), [[0.2, 0.5, 0.3]] * 2, backend=backend, unique=True)
    assert sorted(result.value(pair)) == [0, 2]


def test_results_read_expressions_and_print_their_corrections():
    digits = cp.intvar(0, 9, shape=2, name="digit")
    probs = np.full((2, 10), 0.01)
    probs[0, 4], probs[1, [1, 2]] = 0.9, [0.6, 0.3]
    result = ji.solve(cp.Model(ji.rules.number(digits) % 7 == 0), probs)
    assert result.value(ji.rules.number(digits)) == 42
    assert result.value(digits > 3).tolist() == [True, False]
    assert "digit[1]: 1 (p=0.6) -> 2 (p=0.3)" in repr(result)
    assert pickle.loads(pickle.dumps(result)).value(digits).tolist() == [4, 2]


def test_max_rounds_ends_the_uniqueness_loop(backend):
    x, hidden = cp.intvar(0, 3, name="x"), cp.boolvar(name="hidden")
    problem = ji.compile(cp.Model((x == 3).implies(hidden)), x, backend=backend)
    assert problem.solve([0.4, 0.3, 0.2, 0.1], unique=True, max_rounds=3).value(x) == 3
    result = problem.solve([0.4, 0.3, 0.2, 0.1], unique=True, max_rounds=2)
    assert (result.status, result.reason) == ("unknown", "max_rounds")


def test_every_backend_finds_the_same_optima_on_noisy_sudoku(backend):
    model, cells = sudoku()
    logits, filled = noisy_boards(2 if backend == "minizinc" else 12)
    scores = ji.Scores(logits=logits, observed=filled)
    other = "rc2" if backend == "cpsat" else "cpsat"
    expected = ji.compile(model, cells, backend=other).solve_batch(scores, unique=True)
    results = ji.compile(model, cells, backend=backend).solve_batch(scores, unique=True)
    assert results.log_likelihood == pytest.approx(expected.log_likelihood, abs=1e-5)
    assert results.to_frame()["corrections"].sum() > 0


def bio_problem(length):
    tags = LABELS.variables(length, name="tag")
    return ji.compile(cp.Model(ji.rules.bio(tags, LABELS)), tags)


LABELS = ji.Labels(["O", "B", "I"])


def test_ragged_items_come_back_in_order_in_any_form():
    rng = np.random.default_rng(0)
    arrays = [rng.dirichlet(np.ones(3), size=length) for length in (3, 1, 5, 3, 1, 3)]
    items = [*arrays[:3], ji.Scores(logits=np.log(arrays[3])), arrays[4].tolist()]
    items.append(ji.Scores(pd.DataFrame(arrays[5], columns=list(LABELS)).iloc[:, ::-1], values=LABELS))
    built = []
    results = ji.solve_ragged(lambda length: built.append(length) or bio_problem(length), iter(items))
    alone = [bio_problem(len(array)).solve(array).log_likelihood for array in arrays]
    assert [result.log_likelihood for result in results] == pytest.approx(alone)
    assert sorted(built) == [1, 3, 5]


def test_ragged_takes_the_bare_variable_that_cpmpy_makes_for_length_one():
    def build(length):
        tags = cp.intvar(0, 2, shape=length, name="tag")
        return ji.compile(cp.Model(ji.rules.bio(tags, LABELS)), tags)

    (result,) = ji.solve_ragged(build, [[[0.1, 0.2, 0.7]]])
    assert result.corrections[0].value == 1


def test_a_ragged_error_names_the_callers_item():
    with pytest.raises(ValueError, match=r"tag\[1\] in item 2"):
        ji.solve_ragged(bio_problem, [np.eye(3)[:2], np.eye(3), [[1, 0, 0], [0, 0, 0]]])


def test_available_backends_lists_built_in_and_registered_ones(monkeypatch):
    assert {"auto", "bestfirst", "cpsat", "rc2", "highs"} <= set(ji.available_backends())
    monkeypatch.setenv("PATH", "")
    assert "minizinc" not in ji.available_backends()
    with pytest.raises(ji.BackendError, match="apt-get install minizinc"):
        ji.compile(cp.Model(), cp.boolvar(), backend="minizinc")


def test_expressions_are_read_exactly_beyond_64_bits():
    digits = cp.intvar(0, 9, shape=22, name="digit")
    result, number = ji.solve(cp.Model(digits == 9), {}), ji.rules.number(digits)
    assert (result.value(number), result.value(number % 97)) == (10**22 - 1, (10**22 - 1) % 97)


def test_a_model_without_variables_has_an_answer_if_it_holds(backend):
    assert [ji.solve(cp.Model(holds), {}, backend=backend).status for holds in (True, False)] == [
        "optimal",
        "infeasible",
    ]


def test_only_the_scored_ones_among_large_variables_get_a_literal_for_each_value():
    amounts = cp.intvar(0, 99_999, shape=60, name="amount")
    assert ji.solve(cp.Model(cp.Increasing(amounts)), {amounts[0]: {5: 0.6, 7: 0.4}}).value(amounts[0]) == 5


def test_ragged_follows_row_names_and_refuses_facts_for_each_item():
    frame = pd.DataFrame([[0.1, 0.8, 0.1], [0.9, 0.05, 0.05]], index=["tag[0]", "tag[1]"])
    tags = LABELS.variables(2, name="tag")
    assert ji.solve_ragged(bio_problem, [frame.iloc[::-1]])[0].value(tags).tolist() == [1, 0]
    with pytest.raises(ValueError, match="given for tag"):
        ji.solve_ragged(bio_problem, [frame, frame], given={tags[0]: [0, 1]})
