"""A solve, a text field and a training step, by a user who has no home and cannot write to the install."""

import gc
import importlib.resources
import os
import sysconfig
from pathlib import Path

import cpmpy as cp
import torch

import jointinf as ji

package = importlib.resources.files(ji)
assert package.is_relative_to(sysconfig.get_path("purelib")), f"{package} is not the installed copy"
assert (package / "py.typed").is_file()
assert not os.path.exists(os.path.expanduser("~")), "the user has a home"
for folder in Path.cwd(), package, package / "runtime/__pycache__":
    try:
        (folder / "probe").touch()
    except PermissionError:
        continue
    raise AssertionError(f"{folder} can be written to")

digits = cp.intvar(0, 1, shape=2, name="digit")
model, probs = cp.Model(ji.rules.pattern(digits, "01|10", "01")), [[0.6, 0.4], [0.7, 0.3]]
backends = ji.available_backends()
assert {"auto", "bestfirst", "cpsat", "rc2", "highs"} <= set(backends)
for backend in backends:
    assert ji.solve(model, probs, backend=backend).value(digits).tolist() == [1, 0]

text, frames = ji.Text(r"\d\d", name="text"), ji.Frames([[0.1, 0.6, 0.3], [0.1, 0.7, 0.2]], labels=["", "4", "7"])
assert ji.solve(text, frames).value(text) == "74"
assert ji.fields.iban().allows("DE89370400440532013000")

problem, logits = ji.compile(model, digits), torch.nn.Parameter(torch.tensor([probs]).log())
optimizer = torch.optim.Adam([logits], 0.1)
(before := -ji.nn.log_evidence(problem, logits).mean()).backward()
optimizer.step()
assert abs((-before).exp() - (0.6 * 0.3 + 0.4 * 0.7)) < 1e-6
assert -ji.nn.log_evidence(problem, logits).mean() < before

# Batches this large compile the kernels of circuits and of texts.
assert (problem.solve_batch([probs] * 100_000, progress=False).value(digits) == [1, 0]).all()
assert set(ji.compile(text).solve_batch([frames] * 5_000, progress=False).value(text)) == {"74"}
kernels = [found for found in gc.get_objects() if type(found).__name__ == "CPUDispatcher" and found.signatures]
kernels = [kernel for kernel in kernels if kernel.__module__.startswith("jointinf.")]
assert len({kernel.__module__ for kernel in kernels}) >= 2, f"too little work: only {kernels} were compiled"
assert not any(kernel.stats.cache_path for kernel in kernels), "Numba found a folder for its cache"
print(f"compiled {len(kernels)} kernels, trained, read a text and solved on", *backends)
