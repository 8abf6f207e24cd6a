"""PDG codes and masses, and what a code says of a particle, for kernels."""

from tagbed.core.compile import inline
from tagbed.core.units import MeV

ELECTRON, MUON, PHOTON, PION, NEUTRAL_PION, PROTON, NEUTRON = 11, 13, 22, 211, 111, 2212, 2112

# PDG 2024. The nucleon's is the mean of the proton's and the neutron's.
ELECTRON_MASS, MUON_MASS, PION_MASS, NEUTRAL_PION_MASS = 0.511 * MeV, 105.66 * MeV, 139.57 * MeV, 134.98 * MeV
K_SHORT_MASS, PROTON_MASS, NUCLEON_MASS, LAMBDA_MASS = 497.6 * MeV, 938.27 * MeV, 939.0 * MeV, 1115.7 * MeV

HADRON_PT_MIN = 5.0  # GeV; ATLAS's threshold for the b and c hadrons that label jets


@inline
def is_neutrino(pdg_id: int) -> bool:
    return abs(pdg_id) == 12 or abs(pdg_id) == 14 or abs(pdg_id) == 16


@inline
def heavy_flavour(pdg_id: int) -> int:
    """5 for a b hadron, 4 for a c hadron, and 0 for all else, quarkonia and diquarks included."""
    code = abs(pdg_id)
    first, second, third = code // 1000 % 10, code // 100 % 10, code // 10 % 10
    if code >= 1_000_000_000 or third == 0 or (first == 0 and second == third):
        return 0
    heaviest = first if first > 0 else second
    return heaviest if heaviest == 4 or heaviest == 5 else 0
