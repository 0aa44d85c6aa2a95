"""From images on disk to seeded streams of batches."""
