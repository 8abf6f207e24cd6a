"""Tables to scale factors."""

from tagbed.calib.fit.inference import fit_workspace as fit_workspace
