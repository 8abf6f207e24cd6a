"""A fit and a CLs limit, by tagbed and by pyhf, and Newton's method against MIGRAD on the same likelihood.

    python benchmarks/fit.py [WORKSPACE.json]

Without a file it makes a workspace of the size of a ttH search: 8 channels of 12 bins, and 122 parameters.
"""

import json
import logging
import sys
import time
from pathlib import Path

import numpy as np
import pyhf
from table import Row, show
from threadpoolctl import threadpool_limits

from tagbed.calib import fit_workspace
from tagbed.calib.fit.minimise import migrad, newton
from tagbed.calib.fit.workspace import Template, write_workspace


def search_like_workspace():
    rng = np.random.default_rng(1)

    def template(size, slope, **more):
        counts = size * np.exp(slope * np.linspace(-1, 1, 12)) * rng.uniform(0.8, 1.2, 12)
        norms = {f"norm_{i}": (1 / (1 + d), 1 + d) for i, d in enumerate(rng.uniform(0.01, 0.1, 19)) if d > 0.06}
        shapes = {f"shape_{i}": counts * (1 + np.outer([-1, 1], rng.normal(0, 0.03, 12))) for i in range(6)}
        return Template(counts, 0.2 * counts if size > 1 else None, normalisations=norms, shapes=shapes, **more)

    channels = {
        f"channel_{c}": {"signal": template(0.4, 1.0, free=["mu"])}
        | {f"other_{b}": template(3, -1.0) for b in range(7)}
        for c in range(8)
    }
    observed = {name: rng.poisson(sum(t.counts for t in parts.values())) for name, parts in channels.items()}
    return write_workspace(channels, observed, bounds=(0, 30))


def cpu_seconds(work, repeats=1):
    start = time.process_time()
    for _ in range(repeats):
        work()
    return (time.process_time() - start) / repeats


def rows(path=None):
    workspace = json.loads(Path(path).read_text()) if path else search_like_workspace()
    fit = fit_workspace(workspace)
    likelihood, parsed = fit.model.likelihood, pyhf.Workspace(workspace)
    model = parsed.model()
    logging.getLogger("pyhf").setLevel(logging.ERROR)  # its warning about mu's bounds would break up the table
    data = parsed.data(model)

    def limits():
        fresh = fit_workspace(workspace)
        return fresh.limit_observed, fresh.limit_expected

    jobs = {
        f"a fit of {len(fit.values)} parameters, ours with reading and errors": (
            lambda: fit_workspace(workspace).mu_error,
            lambda: pyhf.infer.mle.fit(data, model),
            "pyhf",
        ),
        "its six CLs limits": (
            limits,
            lambda: pyhf.infer.hypotest(fit.limit_observed, data, model, return_expected_set=True),
            "pyhf, one CLs point",
        ),
        "its minimum by Newton's method": (
            lambda: newton(likelihood),
            lambda: migrad(likelihood, likelihood.parameters["start"]),
            "MIGRAD with our gradient",
        ),
    }
    with threadpool_limits(1):
        for name, (ours, theirs, peer) in jobs.items():
            yield Row(name, cpu_seconds(ours, 10), "s", cpu_seconds(theirs), peer)


if __name__ == "__main__":
    show(rows(*sys.argv[1:]))
