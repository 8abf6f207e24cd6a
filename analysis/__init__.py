"""The search for ttH with H -> bb, after CMS's paper on a matrix element method at 8 TeV."""
