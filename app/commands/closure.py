"""`tagbed.closure`: one method against the truth."""

from collections.abc import Mapping
from typing import Any, cast

from tagbed import plots
from tagbed.calib.export import efficiency_map
from tagbed.calib.judge import judge
from tagbed.calib.measurement import Given
from tagbed.calib.method import Method, Size
from tagbed.calib.registry import find_method
from tagbed.calib.samples import FLAVOURS
from tagbed.commands.arguments import public
from tagbed.commands.conduct import conduct
from tagbed.formats.output import FilePath
from tagbed.production.settings import Distortion
from tagbed.production.workers import Scheduler
from tagbed.result import Result
from tagbed.study import DEFAULT_DISTORTION, Study
from tagbed.taggers.registry import AnyTagger


@public
def closure(
    method: str | Method,
    *,
    tagger: str | AnyTagger | None = None,
    distortion: Distortion = DEFAULT_DISTORTION,
    detector: FilePath | None = None,
    size: str = "quick",
    seed: int = 1,
    luminosity: float | None = None,
    inputs: Given | None = None,
    settings: Mapping[str, Any] | None = None,
    workers: int | None = None,
    scheduler: Scheduler = None,
) -> Result:
    """Does this method find the true scale factor of pseudo-data with this distortion?

    `tagger` and `detector` are by default the recipe's. `luminosity`, in 1/fb, replaces that of the size.
    `inputs` gives the scale factors of the other flavours, such as {"light": 1.2} or a `Measurement`;
    one that is left out gets its true value.
    """
    found = find_method(method)

    def work(study: Study) -> Result:
        samples = study.samples(found.recipe, luminosity, tagger=study.find_tagger(None, found))
        judged = judge(found, *samples, inputs, seed)
        drawn = [plots.scale_factor(judged, name) for name in judged.measurement.working_points]
        maps = [efficiency_map(samples.simulation, samples.tagger)] if found.flavour in FLAVOURS else []
        return Result([judged], plots=drawn, corrections=maps)

    tagger, detector = tagger or found.recipe.tagger, detector or found.recipe.detector
    study = Study(cast(Size, size), seed, tagger, distortion, settings or {}, workers, detector, (), scheduler)
    return conduct(found.name, found.description, work, study, None, False)
