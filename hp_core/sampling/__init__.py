"""Random samples of a generator, paths through its latent space, and the steps that write images."""
