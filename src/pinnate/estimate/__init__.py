"""How wrong a solution is, found without a reference: its error, error bars and verdict."""
