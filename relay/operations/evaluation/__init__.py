"""`relay evaluate`: measures whether an artifact helps an agent, given the raw code, the artifact or part of it."""
