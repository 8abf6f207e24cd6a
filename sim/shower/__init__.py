"""The pT-ordered parton shower."""
