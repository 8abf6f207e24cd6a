"""`tagbed.validate`: a stage against outside numbers."""

from typing import Any

from tagbed.commands.arguments import public
from tagbed.commands.run import run
from tagbed.commands.scripts import shipped_scripts
from tagbed.core.errors import choose
from tagbed.result import Result


@public
def validate(name: str, **options: Any) -> Result:
    """Run a validation study. The options are those of `run`."""
    scripts = shipped_scripts("validation")
    return run(scripts[choose("validation study", name, scripts)], **options)
