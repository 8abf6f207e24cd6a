"""Fits the matrix element method's transfer functions. `make transfer-functions` writes the shipped ones."""

from tagbed.analysis.matching import matched_quarks
from tagbed.analysis.mem.transfer import SHIPPED, TransferFunctions
from tagbed.analysis.samples import TRANSFER, TRANSFER_JET_PT
from tagbed.study import Study

_EVENTS = {"quick": 1500, "standard": 5000, "full": 50_000}


def fitted_transfer_functions(study: Study) -> TransferFunctions:
    """To ttH events of their own, in the study's simulated detector."""
    matched = study.gathered("tth", _EVENTS[study.size], ["particles"], matched_quarks, "train", changes=TRANSFER)
    return TransferFunctions.fit(matched, TRANSFER_JET_PT)


if __name__ == "__main__":
    SHIPPED.write_text(fitted_transfer_functions(Study("standard")).to_json() + "\n", encoding="utf-8")
