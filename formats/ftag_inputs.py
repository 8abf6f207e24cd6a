"""The reconstructed columns of ATLAS's training files, by their names there, in MeV and mm. None of them is truth.

The `ftag` export writes them, and a model that salt has trained on such a file is given the same values.
"""

import numpy as np

from tagbed.core.tables import Array, Table
from tagbed.core.units import MeV

TRACK_SLOTS = 40  # for each jet's tracks, by falling signed significance of d0

_COUNTS = {
    "numberOfPixelHits": "n_pixel_hits",
    "numberOfSCTHits": "n_strip_hits",
    "numberOfInnermostPixelLayerHits": "n_innermost_hits",
    "numberOfNextToInnermostPixelLayerHits": "n_next_innermost_hits",
    "numberOfInnermostPixelLayerSharedHits": "n_innermost_shared_hits",
    "numberOfInnermostPixelLayerSplitHits": "n_innermost_split_hits",
    "numberOfPixelSharedHits": "n_shared_hits",
    "numberOfPixelSplitHits": "n_split_hits",
    "numberOfSCTSharedHits": "n_shared_strip_hits",
    "numberOfPixelHoles": "n_pixel_holes",
    "numberOfSCTHoles": "n_strip_holes",
}


def jet_inputs(jets: Table) -> dict[str, Array]:
    """A float32 for each jet."""
    floats = dict.fromkeys(("pt", "pt_btagJes"), jets["pt"] / MeV) | {
        "mass": jets["mass"] / MeV,
        "phi": jets["phi"],
    }
    floats |= {
        "eta": jets["eta"],
        "eta_btagJes": jets["eta"],
        "absEta_btagJes": np.abs(jets["eta"]),
        "jvt": jets["jvt"],
    }
    return {name: column.astype("f4") for name, column in floats.items()}


def track_inputs(tracks: Table, jets: Array) -> dict[str, Array]:
    """A value for each row of `jet_tracks`. `jets` holds the row of each track's jet."""
    q_over_p = tracks["charge"] * MeV / (tracks["pt"] * np.cosh(tracks["eta"]))
    spread = np.hypot(tracks["pt_error"] / tracks["pt"], tracks["theta_error"] * np.sinh(tracks["eta"]))
    floats = {
        "d0": tracks["d0"],
        "z0SinTheta": tracks["z0_sin_theta"],
        "dphi": (tracks["phi"] - jets["phi"] + np.pi) % (2 * np.pi) - np.pi,
        "deta": tracks["eta"] - jets["eta"],
        "pt": tracks["pt"] / MeV,
        "ptfrac": tracks["pt"] / jets["pt"],
        "qOverP": q_over_p,
        "qOverPUncertainty": np.abs(q_over_p) * spread,
        "phiUncertainty": tracks["phi_error"],
        "thetaUncertainty": tracks["theta_error"],
        **dict.fromkeys(("lifetimeSignedD0Significance", "IP3D_signed_d0_significance"), tracks["ip2d_significance"]),
        **dict.fromkeys(
            ("lifetimeSignedZ0SinThetaSignificance", "IP3D_signed_z0_significance"), tracks["ipz_significance"]
        ),
    }
    columns = {name: column.astype("f4") for name, column in floats.items()}
    columns |= {name: tracks[column].astype("u1") for name, column in _COUNTS.items()}
    return columns | {"leptonID": tracks["lepton"]}
