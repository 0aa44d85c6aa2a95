"""Many runs: which ones, where they run, and what they cost."""
