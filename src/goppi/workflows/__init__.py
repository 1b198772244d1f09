"""Steps that run in order, with a contract checked between each two."""
