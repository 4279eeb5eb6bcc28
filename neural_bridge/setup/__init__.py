"""`setup`: from nothing to a first answer. Each step is saved as it ends, so a second run resumes."""
