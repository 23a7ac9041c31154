"""Held-out models, written from CSPLib's problem statements. They are for measuring only: tune nothing on them.

Each function takes a NumPy generator and returns `(build, truths)`. `build()` makes a new `(model, variables)`, and
`truths` holds up to eight solutions, along its first axis.
"""

from . import designs, packing, puzzles, routing, scheduling

MODELS = {
    "meeting scheduling": scheduling.meetings,
    "balanced curriculum": scheduling.curriculum,
    "rehearsal": scheduling.rehearsal,
    "lot sizing": scheduling.lot_sizing,
    "vehicle routing": routing.vehicles,
    "optical rings": routing.rings,
    "transshipment": routing.transshipment,
    "perfect square": packing.perfect_square,
    "steel mill slabs": packing.slabs,
    "vessel loading": packing.vessel,
    "tank allocation": packing.tanks,
    "social golfers": designs.golfers,
    "covering array": designs.covering_array,
    "Costas array": designs.costas,
    "Langford's numbers": puzzles.langford,
    "black hole patience": puzzles.black_hole,
    "solitaire battleships": puzzles.battleships,
    "graceful graph": puzzles.graceful,
}
