"""From statements to the text of an LLVM module: fusion, vector loops and tiled products."""
