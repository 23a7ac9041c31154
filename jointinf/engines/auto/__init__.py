"""How `auto` solves one part of a model: by a sweep if it finds one, and otherwise by a portfolio of searches."""
