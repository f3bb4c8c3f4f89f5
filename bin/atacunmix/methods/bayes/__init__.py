"""The default method: a statistical model of the bulk as a noisy mixture of the reference's types."""
