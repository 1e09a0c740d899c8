"""Many runs at once: Hydra's sweepers choose the jobs, and a pool or a cluster runs them."""
