"""From DLLs, libraries, fatbins and wheels to a folder of PTX modules with an index."""
