"""Does an artifact help? Fresh attempts, given the raw code, the whole artifact, or all of it but one component."""
