"""Finite automata over characters: of regular expressions, of check digits, and of the strings that a text allows."""
