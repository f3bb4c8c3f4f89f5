"""Comparisons across a cohort: accessibility within types, composition, and outcome."""
