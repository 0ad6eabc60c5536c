"""Each method joins a backend, an effect estimate and a policy."""
