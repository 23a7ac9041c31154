"""A layered decision diagram of all solutions: its variable order, its construction and its evaluation."""
