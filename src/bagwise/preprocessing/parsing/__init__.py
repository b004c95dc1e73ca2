"""What a cell means. The readers and the schema both decide it here, and nowhere else."""
