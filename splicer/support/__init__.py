"""What every other package needs: sources and spans, errors, safe files, the cache, templates."""
