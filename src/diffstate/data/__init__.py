"""From files and objects, through blocks of cells, to a summary of each sample and cell type."""
