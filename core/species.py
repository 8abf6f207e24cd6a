"""What a PDG code says of a particle, for kernels."""

from tagbed.core.compile import inline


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
