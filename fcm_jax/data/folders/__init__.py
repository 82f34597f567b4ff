"""What a scene folder holds, and how each of its scenes is decoded."""
