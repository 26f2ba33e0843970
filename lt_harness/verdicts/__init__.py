"""What a run proves. Every route leaves records, and one `Judge` turns them into findings, doubts and a verdict."""
