"""What is derived from a reference: pseudobulks, markers, and the match of other peaks to its own."""
