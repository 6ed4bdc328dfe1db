"""Values computed from rows: expressions, vocabularies, statistics and selections."""
