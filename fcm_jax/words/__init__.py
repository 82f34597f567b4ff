"""Classes that are named in words: what the words stand for, and their embeddings."""
