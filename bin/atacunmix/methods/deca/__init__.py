"""DECA (Luo et al. 2025): a vision transformer over patches of peaks."""
