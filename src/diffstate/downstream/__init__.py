"""Analyses of a result: what cell types share, clusters of genes, gene sets, and single cells' responses."""
