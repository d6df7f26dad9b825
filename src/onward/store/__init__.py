"""What lasts: git, the journal, the lock and the memory files."""
