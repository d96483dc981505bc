"""One file for each pass. A pass changes a graph in place, and its first lines say what it needs to have run before."""
