"""GeV, mm, radians, tesla and pb are 1. Multiply by a unit on the way in, divide on the way out."""

GeV = 1.0
MeV = 1e-3 * GeV
TeV = 1e3 * GeV

mm = 1.0
um = 1e-3 * mm
cm = 10.0 * mm

pb = 1.0
fb = 1e-3 * pb
mb = 1e9 * pb

# pT [GeV] = BENDING * B [T] * radius [mm] for unit charge: the speed of light in these units.
BENDING = 0.299792458e-3

# (hbar c)^2 in pb GeV^2 (PDG 2024).
HBARC_SQUARED = 0.3893793721e9
