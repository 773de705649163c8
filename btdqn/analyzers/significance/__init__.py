"""Whether a lead over the benchmark is more than luck: the verdict, and the bootstrap under it."""
