"""Automata of regular expressions, against `re.fullmatch`. These also guard our use of `re._parser`."""

import itertools
import random
import re
import string

import pytest

from jointinf.automata.regex import dfa, lengths, named_characters
from jointinf.errors import TooLargeError

EMAIL = r"[\w.+-]{1,64}@[a-z0-9.-]{1,253}\.[a-z]{2,6}"
PRINTABLE = tuple(string.printable[:95])


def runs(machine, word):
    state = 0
    for label in word:
        if (state := machine.moves[state, label]) < 0:
            return False
    return bool(machine.accepting[state])


def check(regex, labels, length):
    whole, cut = dfa(regex, labels, None), dfa(regex, labels, length - 1)
    loose = dfa(regex, labels, length - 1, any_longer=True)
    least, most = lengths(regex)
    for n in range(length + 1):
        for word in itertools.product(range(len(labels)), repeat=n):
            text = "".join(labels[x] for x in word)
            matches = re.fullmatch(regex, text) is not None
            assert runs(whole, word) == matches, (regex, text)
            assert runs(cut, word) <= matches, (regex, text)
            assert n == length or runs(cut, word) == runs(loose, word) == matches, (regex, text)
            assert not matches or least <= len(text) <= (len(text) if most is None else most)


@pytest.mark.parametrize(
    "regex",
    [
        *[r"(^a$)|(^b$)", r"(?i:a)b", r"(?x) a b # both", r"(?i)a(?-i:b)", r"a^b", r"a$\n", r"(?m)a$\n^b", r"\Aa\Z\n?"],
        *[r"(?s).a", r".[^a]", r"(?a)\w(?u:\w)", r"\d\D|\s\S|\W", r"[^\dA-a]+?", r"(?!aa)\w{2}", r"(?=.*b).{2,3}"],
        *[r"\b\w+\b.?", r"(?!)|a", r"(a?){3}b{0}", r"", r"(?i)[^a]É", re.compile("a b", re.I | re.X)],
    ],
)
def test_each_construct_means_what_it_means_to_python(regex):
    check(regex, ("a", "b", "A", "1", "é", "\n"), 3)


def random_regex(rng, depth):
    if depth == 0:
        return rng.choice(["a", "a", "b", ".", r"\w", "[^a]", r"\n", "^", "$", r"\b", ""])
    repeat = rng.choice(["*", "+", "?", "{2}", "{1,3}", "{,2}?", "{2,}", "{2,5}"])
    shape = rng.choice(["%s%s", "%s%s", "(%s|%s)", f"(%s){repeat}%s", f"%s(%s){repeat}", "(?=%s)%s", "(?!%s)%s"])
    return shape % (random_regex(rng, depth - 1), random_regex(rng, rng.randrange(depth)))


@pytest.mark.parametrize("labels", [("a", "b", "\n"), ("a", "", "ba")])
def test_random_expressions_match_as_python_does(labels):
    rng = random.Random(0)
    for _ in range(150):
        check(rng.choice(["", "(?m)", "(?s)"]) + random_regex(rng, 3), labels, 4)


@pytest.mark.parametrize(
    ("regex", "length", "states"),
    [
        (r"\w{1,255}", 24, 25),
        (r"\w{1,255}", None, 256),
        (r".*1.{8}", 24, 2**9),
        (r"(a|b)*|[ab]+a", None, 1),
        (r"ab(?!)|c", None, 2),
        (r"a{1000000000}", 24, 1),
    ],
)
def test_an_automaton_has_only_the_states_that_it_needs(regex, length, states):
    assert dfa(regex, PRINTABLE, length).moves.shape == (states, 95)


def test_a_length_spares_the_states_that_could_not_end_in_time():
    assert len(dfa(r".*1.{20}", PRINTABLE, 24).moves) < 200
    assert len(dfa(EMAIL, PRINTABLE, 24, any_longer=True).moves) < 20


@pytest.mark.parametrize("regex", [r".*1.{20}", r"a{1000000000}", r"(a?){1000000000}", r"(\w{1,200}){1,200}"])
def test_an_automaton_past_the_limit_is_refused(regex):
    with pytest.raises(TooLargeError, match="more than"):
        dfa(regex, PRINTABLE, None)


def test_lengths_are_those_of_the_shortest_and_longest_match():
    assert lengths(EMAIL) == (6, 325)
    assert [lengths(r) for r in (r"^(ab|c)+$", r"(a*){0}b", r"(\b)*", r"a?|bc")] == [(1, None), (1, 1), (0, 0), (0, 2)]


def test_named_characters_are_those_that_are_spelt_out():
    assert named_characters(r"[a-c\d]é.\w[^xy][^z](?!q)(?i:k) $") == set("abcékK ")
