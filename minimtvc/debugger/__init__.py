"""Which line of a backward pass is wrong? It needs no answer key. See docs/gradcheck.md."""
