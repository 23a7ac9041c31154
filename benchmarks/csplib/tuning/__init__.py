"""Models written from the statements of CSPLib's problems and of other standard ones.

Each function takes a NumPy Generator and returns `(build, truths)`. `build()` gives a new model and the array of
variables that a classifier scores; `truths` stacks up to eight different solutions for that array.
"""

from . import designs, packing, puzzles, routing, scheduling

MODELS = {
    "job shop": scheduling.job_shop,
    "project scheduling": scheduling.project,
    "car sequencing": scheduling.car_sequencing,
    "nurse rostering": scheduling.nurses,
    "round robin": scheduling.round_robin,
    "travelling salesman": routing.salesman,
    "knight's tour": routing.knights_tour,
    "bin packing": packing.bin_packing,
    "multi-dimensional knapsack": packing.knapsack,
    "warehouse location": packing.warehouses,
    "block design": designs.block_design,
    "Schur's lemma": designs.schur,
    "Golomb ruler": designs.golomb,
    "quasigroup completion": designs.quasigroup,
    "n-queens": puzzles.queens,
    "magic square": puzzles.magic_square,
    "nonogram": puzzles.nonogram,
    "all-interval series": puzzles.all_interval,
}
