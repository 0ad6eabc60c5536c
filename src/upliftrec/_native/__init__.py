"""JIT, SIMD, one sort, one hash table, blocks of work and threads. Nothing here knows a log."""
