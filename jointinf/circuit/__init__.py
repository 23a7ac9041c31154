"""A circuit of all solutions (an AND/OR decision diagram): its variable order, construction and evaluation."""
