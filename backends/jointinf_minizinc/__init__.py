"""The `minizinc` backend: the MiniZinc executable, with any solver that it has."""

import json
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from jointinf.deadline import Deadline, TimeUp, holding_ctrl_c, interruptible
from jointinf.errors import BackendError
from jointinf.formats import mzn
from jointinf.model.form import Rules
from jointinf.optimiser import Optimiser, Query
from jointinf.runtime.arrays import Ints

__all__ = ["MiniZinc"]

GRACE = 0.2
"""Seconds after the deadline in which MiniZinc may still print its best solution."""

LARGEST = {"gecode": mzn.GECODE, "chuffed": mzn.CHUFFED, "cp-sat": 2**53, "cpsat": 2**53}
"""The largest integer of each solver that is known to compute exactly, by a part of its tag or id."""

CAUTIOUS = 10**6
"""For any other solver. MIP solvers compute in floating point, and let a constraint be off by a millionth."""

FLAGS = {
    # MiniZinc 2.10 hands Chuffed a half-reified `set_in`, which it does not know.
    "chuffed": ["--no-half-reifications"],
    # Xpress would call a solution optimal that is within 0.01% of it.
    "xpress": ["--relGap", "0"],
}


@dataclass(frozen=True)
class MiniZinc:
    """Runs one MiniZinc process for each search.

    Args:
        solver: A solver's tag or id, as `minizinc --solvers` lists them.
        executable: The program's name on PATH, or its path.
        largest: The largest integer that the solver handles exactly. Models that go beyond it are refused, and
            costs are rounded to fit it. It is known for Gecode, Chuffed and CP-SAT, and otherwise a million.
    """

    solver: str = "gecode"
    executable: str = "minizinc"
    largest: int | None = None
    name: ClassVar[str] = "minizinc"

    def __post_init__(self) -> None:
        if self.largest is not None and not (isinstance(self.largest, int) and 1000 <= self.largest <= 2**53):
            raise ValueError(f"largest must be an integer from 1,000 to 2**53, not {self.largest!r}.")
        if shutil.which(self.executable) is None:
            raise BackendError(
                f"The MiniZinc program {self.executable!r} was not found. Install it with "
                "`apt-get install minizinc`, `brew install minizinc` or from https://www.minizinc.org, "
                "or use another backend."
            )

    def compile(self, rules: Rules) -> "MiniZincSolver":
        return MiniZincSolver(rules, self)


class MiniZincSolver(Optimiser):
    """The solver behind `MiniZinc`."""

    def __init__(self, rules: Rules, settings: MiniZinc) -> None:
        super().__init__(rules, MiniZinc.name)
        solver = settings.solver.lower()
        known = [largest for tag, largest in LARGEST.items() if tag in solver]
        self.capacity = settings.largest or min(known, default=CAUTIOUS)
        self._sparse = "gecode" in solver
        advice = "" if known else f", or MiniZinc(largest=...) if {settings.solver!r} is exact on larger ones"
        self._text = mzn.rules_text(rules, self.capacity, f"Use backend='auto'{advice}.")
        # When it optimises the model, MiniZinc 2.6 can drop a variable that it is to print.
        self._command = [settings.executable, "--solver", settings.solver, "-O0"]
        self._command += ["--json-stream", "--output-mode", "json"]
        self._command += [flag for tag, flags in FLAGS.items() if tag in solver for flag in flags]

    def minimise(self, query: Query, deadline: Deadline) -> tuple[Ints, bool] | None:
        code, output, errors = self._run(self._text + mzn.query_text(self.rules, query, self._sparse), deadline)
        # A line that a dying process left unfinished has no line end.
        lines = output.split("\n")[:-1]
        messages: dict[str, Any] = {m["type"]: m for m in (json.loads(x) for x in lines if x.startswith("{"))}
        status = messages.get("status", {}).get("status")
        clean = code == 0 and "error" not in messages and status != "ERROR"
        # When the rules fail before any search, Chuffed says so past MiniZinc's JSON.
        if clean and (status == "UNSATISFIABLE" or "=====UNSATISFIABLE=====" in lines):
            return None
        proved = clean and (status == "OPTIMAL_SOLUTION" or not query.weights.any())
        timed_out = not deadline.remaining()
        if "solution" in messages and (proved or timed_out):
            return np.array(messages["solution"]["output"]["json"]["answer"], dtype=np.int64), proved
        if timed_out:
            raise TimeUp
        detail = messages.get("error", {}).get("message") or errors.strip()[-500:] or "it gave no message"
        ending = f"was killed by signal {-code}" if code < 0 else f"ended with code {code}"
        raise BackendError(f"MiniZinc {ending} before it had an answer: {detail}")

    def _run(self, text: str, deadline: Deadline) -> tuple[int, str, str]:
        seconds = deadline.remaining()
        # Some solvers stop a little early, which must not look like a crash.
        limit = ["--time-limit", str(int(seconds * 1000) + 50)] if seconds < 1e6 else []
        # Files, not pipes: a solver that outlives a killed MiniZinc would hold a pipe open.
        with holding_ctrl_c(), tempfile.TemporaryDirectory(prefix="jointinf-") as folder:
            model, output, errors = (Path(folder, name) for name in ("model.mzn", "output", "errors"))
            model.write_text(text, encoding="utf-8")
            with output.open("wb") as out, errors.open("wb") as err:
                running: list[subprocess.Popen[bytes]] = []

                def work() -> int:
                    command = [*self._command, *limit, str(model)]
                    running.append(subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=out, stderr=err))
                    return running[0].wait()

                def stop() -> None:
                    # SIGTERM stops the solver too; SIGKILL would leave it running.
                    for process in running:
                        process.terminate()

                code = interruptible(work, stop, Deadline(seconds + GRACE if limit else None))
            return code, output.read_text("utf-8", "replace"), errors.read_text("utf-8", "replace")
